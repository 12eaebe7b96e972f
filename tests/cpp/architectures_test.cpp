#include "backends/cuda/architectures.h"

#include <gtest/gtest.h>

namespace nearfield::gpu {
namespace {

BuiltCode release() { return {.machine_code = {75, 80, 87, 90, 100, 120}, .ptx = {120}}; }

TEST(Architectures, MachineCodeServesLaterCardsOfItsFamily) {
  for (const auto& [own, picked] : {std::pair{75, 75}, {86, 80}, {90, 90}, {103, 100}, {121, 120}})
    EXPECT_EQ(release().architecture_for({own, false, false}), picked);
}

TEST(Architectures, AJetsonNeedsItsOwnMachineCodeOrPtx) {
  const Gpu orin{.architecture = 87, .is_integrated = true, .compiles_ptx = true};
  EXPECT_EQ(release().architecture_for(orin), 87);
  const BuiltCode desktop{.machine_code = {75, 80, 90}, .ptx = {90}};
  EXPECT_EQ(desktop.architecture_for(orin), 0);
  EXPECT_EQ(desktop.why_unusable(orin),
            "this build has no code for sm_87. Build nearfield from source on this machine");
  EXPECT_EQ((BuiltCode{.machine_code = {80}, .ptx = {80}}).architecture_for(orin), 80);
}

TEST(Architectures, ANewerCardNeedsADriverThatCompilesPtx) {
  EXPECT_EQ(release().architecture_for({130, false, true}), 120);
  EXPECT_EQ(release().architecture_for({130, false, false}), 0);
  EXPECT_TRUE(release().why_unusable({130, false, false}).ends_with("Update the driver"));
}

TEST(Architectures, AV100IsTooOld) {
  EXPECT_EQ(release().architecture_for({70, false, true}), 0);
  EXPECT_EQ(release().why_unusable({70, false, true}),
            "it is sm_70, and nearfield needs sm_75 or later");
}

}  // namespace
}  // namespace nearfield::gpu
