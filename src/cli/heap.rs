//! Limits the number of glibc malloc arenas, to reduce resident memory.

/// Re-executes the process with `MALLOC_ARENA_MAX=1`, unless the variable is set. glibc creates an
/// arena per thread and each retains its peak size, which doubles resident memory on a large
/// tenant. glibc reads the limit from the environment only at start-up. If `exec` fails, the
/// process continues with the default.
pub fn reexec_with_single_arena() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::os::unix::process::CommandExt;
        use std::{env, process};

        const ARENA_MAX_VARIABLE: &str = "MALLOC_ARENA_MAX";
        let mut arguments = env::args_os();
        if let (None, Ok(program), Some(name)) =
            (env::var_os(ARENA_MAX_VARIABLE), env::current_exe(), arguments.next())
        {
            let mut command = process::Command::new(program);
            let error = command.arg0(name).args(arguments).env(ARENA_MAX_VARIABLE, "1").exec();
            tracing::debug!(%error, "cannot re-execute with {ARENA_MAX_VARIABLE}=1");
        }
    }
}
