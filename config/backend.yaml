# Parameters of the node. Every value here is its default, and most robots need to change none.
# The command line reads this file too: robust-backend replay BAG --out DIR --config backend.yaml
# docs/parameters.md lists every setting.

/**:  # any node name and namespace
  ros__parameters:

    # ---- The robot ----
    dimension: 3            # 2 solves x, y and yaw only. 3 serves ground robots too
    planar: false           # with dimension 3: hold height, roll and pitch at zero
    map_frame: map
    # robots: [rover1, rover2]  # several robots: inputs become rover1/odom and so on

    # ---- Keyframes ----
    keyframe_source: auto   # odom, odometry_edge, or auto for whichever speaks first
    keyframe_distance: 0.5  # metres
    keyframe_angle: 0.35    # radians
    odometry_noise: motion_model  # or the messages' covariances: per_message, cumulative
    graph_type: none        # a front-end's own graph messages: pose_graph_tools, rtabmap, slam_toolbox

    # ---- Absolute references ----
    use_fix: false          # GNSS on `fix`. The map becomes east-north-up
    use_imu: false          # roll and pitch from `imu`
    use_pose_prior: false   # poses in the map on `pose_prior`
    # datum: [48.0, 11.0, 500.0]     # the map's origin. Without it, the first fix
    # gnss_offset: [0.0, 0.0, 1.2]   # the antenna in the body frame. Without it, from /tf_static
    # imu_rotation: [3.1416, 0.0, 0.0]  # the IMU's roll, pitch, yaw. Without it, from /tf_static

    # ---- Judging closures. These can be changed while the node runs ----
    gate: evidence          # chi_square tests each closure once; none believes them all
    method: irls            # or gnc, switchable
    # kernel: cauchy        # auto, none, huber, pareto, cauchy, geman_mcclure, tukey, dcs, truncated
    # kernel_scale: 3.0     # in sigmas. Without it, from `confidence`
    learn_noise: true       # estimate how far the stated covariances are off

    # ---- Outputs ----
    publish_tf: auto        # map to odom: true, false, or auto for true unless there is a graph_type
    tf_rate: 50.0           # per second
    transform_tolerance: 0.2  # seconds by which the transform is dated ahead
    publish_rate: 5.0       # the most per second for the path, the tables and the markers
    candidate_reach: 2.0    # metres over which the front-end can match, for ~/candidates

    # ---- Keeping the map ----
    persist: true           # write every accepted input to a database
    database: ""            # a file to resume. Empty makes a new one in ~/.ros/robust_backend
    localize: false         # keep the map of `database` as it is, and only track the robot in it
    save_folder: ""         # for ~/save. Empty means ~/.ros/robust_backend

    # ---- Operating ----
    autostart: true         # false leaves configure and activate to a lifecycle manager
    silence_timeout: 5.0    # seconds without odometry before the diagnostics warn

    # Inputs match their publishers' reliability by themselves. To force a QoS:
    # qos_overrides:
    #   /odom:
    #     subscription:
    #       reliability: best_effort
    #       depth: 100
