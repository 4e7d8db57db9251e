//! The `pdns-server` program.

fn main() -> std::process::ExitCode {
    pdns_server::main()
}
