"""The graph messages of other SLAM systems, as constraints."""
