# Other programs that read point clouds. The tests have them read what nearfield writes.

.PHONY: readers
readers: .tools/has-pdal .tools/has-open3d

.tools/has-pdal: | .venv/has-conda
	$(CONDA_INSTALL) .tools/pdal libpdal-core=2.10.2
	touch $@

# In an environment of its own, so that its dependencies pin nothing in ours.
.tools/has-open3d:
	$(PYTHON) -m venv .tools/open3d
	.tools/open3d/bin/pip install --quiet open3d-cpu==0.20.0
	touch $@
