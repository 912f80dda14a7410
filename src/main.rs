fn main() -> std::process::ExitCode {
    carolfi::cli::main()
}
