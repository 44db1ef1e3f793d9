//! The `epzilla` command.

fn main() -> std::process::ExitCode {
    epzilla::main()
}
