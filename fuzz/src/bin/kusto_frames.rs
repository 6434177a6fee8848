#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    fabric_latency_exporter_fuzz::fuzz_kusto_frame_parser(input);
});
