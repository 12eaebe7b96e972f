"""Checks that other projects' models train on nearfield, with one module for each code base.

nearfield run -m scripts.models.open3d_ml CHECKOUT --device cuda
"""
