#include <gtest/gtest.h>

#include <iostream>

#include "nearfield/device.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const std::string status = nearfield::build_info().backends.at("sycl");
  if (status == "ok") return RUN_ALL_TESTS();
  std::cout << "SYCL: " << status << '\n';
  return 77;  // a skip, to CTest
}
