<?xml version="1.0"?>
<!-- Made-up metric sets in Intel's format, for the steady reports of made_up.c. -->
<metrics>
  <set symbol_name="RenderBasic" name="Made-up rendering"
       hw_config_guid="11111111-1111-1111-1111-111111111111">
    <counter symbol_name="GpuBusy" data_type="float" units="percent" description="Busy time."
             equation="A 0 READ 100 UMUL $GpuCoreClocks FDIV"/>
    <counter symbol_name="GpuTime" data_type="uint64" units="ns" description="Time."
             equation="GPU_TIME 0 READ 1000000000 UMUL $GpuTimestampFrequency UDIV"/>
    <counter symbol_name="GpuCoreClocks" data_type="uint64" units="cycles" description="Clocks."
             equation="C 0 READ"/>
    <counter symbol_name="AvgGpuCoreFrequency" data_type="uint64" units="hz" description="Speed."
             equation="$GpuCoreClocks 1000000000 UMUL $GpuTime UDIV"/>
    <counter symbol_name="Pixels" data_type="uint64" units="pixels" description="Forty bits."
             equation="A 4 READ"/>
    <counter symbol_name="Eus" data_type="uint64" units="number" description="From the topology."
             equation="$EuCoresTotalCount" availability="$SubsliceMask 1 AND"/>
    <counter symbol_name="FusedOff" data_type="uint64" units="events" description="Not there."
             equation="B 1 READ" availability="$SliceMask 2 AND"/>
    <register_config type="FLEX">
      <register address="0xe458" value="0x5"/>
    </register_config>
    <register_config type="NOA">
      <register address="0x9888" value="0xdead"/>
    </register_config>
    <register_config type="NOA" availability="$SkuRevisionId 2 UGTE $SliceMask 1 AND &amp;&amp;">
      <register address="0x9888" value="0x2"/>
      <register address="0x9840" value="0x1"/>
      <register address="0x9888" value="0x2"/>
    </register_config>
    <register_config type="NOA" availability="$SkuRevisionId 2 ULT">
      <register address="0x9888" value="0xbad"/>
    </register_config>
    <register_config type="OA">
      <register address="0x2710" value="0x3"/>
    </register_config>
  </set>
  <set symbol_name="ComputeBasic" name="Made-up&#10;computing"
       hw_config_guid="22222222-2222-2222-2222-222222222222">
    <counter symbol_name="GpuCoreClocks" data_type="uint64" units="cycles" description="Clocks."
             equation="C 0 READ"/>
    <counter symbol_name="Atomics" data_type="uint64" units="messages" description="Atomics."
             equation="B 0 READ 2 UMUL"/>
    <register_config type="NOA">
      <register address="0x9888" value="0x7"/>
    </register_config>
  </set>
  <set symbol_name="Media" name="For another unit" oa_format="128B_MPEC8_NOA16"
       hw_config_guid="33333333-3333-3333-3333-333333333333">
    <counter symbol_name="Frames" data_type="uint64" units="events" equation="A 0 READ"/>
  </set>
</metrics>
