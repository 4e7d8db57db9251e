//! The `pdns-oblivious` program.

fn main() -> std::process::ExitCode {
    pdns_oblivious::main()
}
