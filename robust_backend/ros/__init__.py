"""The ROS 2 node and its clients: a thin shell on `stream`. Only this package imports rclpy."""
