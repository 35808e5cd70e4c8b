<?xml version="1.0" encoding="UTF-8"?>
<!-- For the tests' own nodes. A new back-end would wait up to 3 s for their next announcement. -->
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="tests" is_default_profile="true">
    <rtps>
      <builtin>
        <discovery_config>
          <leaseAnnouncement>
            <sec>0</sec>
            <nanosec>200000000</nanosec>
          </leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
