fn main() -> std::process::ExitCode {
    cdffs::cli::main()
}
