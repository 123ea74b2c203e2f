//! Prometheus' standard metrics of a process. They come from `/proc`, and are left out where there is none.

use std::fs;

use super::Exposition;

/// The unit of the times in `/proc/self/stat`, which is the same on every processor that kicksled runs on.
const TICKS_PER_SECOND: f64 = 100.0;

pub(super) fn write(out: &mut Exposition) {
    let [stat, status, limits, system] = ["self/stat", "self/status", "self/limits", "stat"]
        .map(|file| fs::read_to_string(format!("/proc/{file}")).unwrap_or_default());
    // Fields count from 1, as in proc(5). The second is the program's name in brackets, which may hold spaces.
    let seconds = |field: usize| {
        let ticks = stat.rsplit(')').next()?.split_whitespace().nth(field - 3)?;
        Some(ticks.parse::<f64>().ok()? / TICKS_PER_SECOND)
    };
    let sum = |one: Option<f64>, other: Option<f64>| Some(one? + other?);
    let bytes = |name| number_after(&status, name).map(|kibibytes| kibibytes * 1024.0);
    let open_files = fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as f64);
    let started = sum(number_after(&system, "btime"), seconds(22));
    for (name, kind, help, value) in [
        ("process_cpu_seconds_total", "counter", "User and system CPU time.", sum(seconds(14), seconds(15))),
        ("process_max_fds", "gauge", "The limit on open file descriptors.", number_after(&limits, "Max open files")),
        ("process_open_fds", "gauge", "Open file descriptors.", open_files),
        ("process_resident_memory_bytes", "gauge", "Resident memory.", bytes("VmRSS:")),
        ("process_start_time_seconds", "gauge", "When the process started, in Unix time.", started),
        ("process_virtual_memory_bytes", "gauge", "Virtual memory.", bytes("VmSize:")),
    ] {
        if let Some(value) = value {
            out.family(name, kind, help).sample("", value);
        }
    }
}

fn number_after(text: &str, name: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}
