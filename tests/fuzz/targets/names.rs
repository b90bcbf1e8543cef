#![no_main]
libfuzzer_sys::fuzz_target!(|input: &[u8]| cdffs_fuzz::names(input));
