# Builds the package with colcon on the official ROS images, and runs the node and launch tests.
name: ROS

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  colcon:
    strategy:
      fail-fast: false
      matrix:
        distribution: [humble, jazzy, kilted, lyrical]
    runs-on: ubuntu-latest
    container: ros:${{ matrix.distribution }}-ros-base
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/robust_backend

      - name: Install the dependencies, keeping the system's numpy
        run: |
          apt-get update
          apt-get install -y python3-venv
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install -y --from-paths src --ignore-src --skip-keys python3-numba
          python3 -m venv --system-site-packages /opt/venv
          numpy=$(python3 -c 'import numpy; print(numpy.__version__)')
          /opt/venv/bin/pip install "numpy==$numpy" "numba>=0.57,!=0.58.0" "coverage>=7.6.1" \
            "plotly>=5.10" "mcap>=1.2" "rosbags>=0.11" "zstandard>=0.15" pymap3d

      - name: Build
        run: |
          # shellcheck source=/dev/null
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          /opt/venv/bin/python -m colcon build

      - name: Test
        run: |
          # shellcheck source=/dev/null
          source install/setup.bash
          ros2 bag play --help > /dev/null  # so that the replay test cannot be skipped unseen
          /opt/venv/bin/python -m colcon test --event-handlers console_direct+ \
            --return-code-on-test-failure --pytest-args test/ros
