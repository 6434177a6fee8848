#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    test_support::fuzz_targets::fuzz_timestamp_parser(input);
});
