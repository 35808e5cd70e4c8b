<?xml version="1.0" encoding="UTF-8"?>
<!-- Without this, Fast DDS keeps at most 5,000 messages in a queue, whatever its depth. -->
<profiles xmlns="http://www.eprosima.com">
  <data_reader profile_name="robust_backend_inputs" is_default_profile="true">
    <topic>
      <resourceLimitsQos>
        <max_samples>1000000</max_samples>
        <max_instances>1</max_instances>
        <max_samples_per_instance>1000000</max_samples_per_instance>
      </resourceLimitsQos>
    </topic>
  </data_reader>
</profiles>
