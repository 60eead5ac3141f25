//! Decides from samples whether commands are busy, and when to say so. There is no I/O here.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

/// Samples come this often until the first report, and more slowly after it.
const FIRST_INTERVAL: Duration = Duration::from_secs(2);
const INTERVAL: Duration = Duration::from_secs(5);
/// Each report costs the coordinator a write.
const REPORT_GAP: Duration = Duration::from_secs(60);
/// A verdict rests on this many samples, so that the start of a program does not pass for work.
const WINDOW: usize = 3;

/// Any of these rates is work. They are above what a shell uses to poll with `sleep`, which reads
/// a few libraries each time that it starts.
const BUSY_CPU_SHARE: f64 = 0.05;
const BUSY_READ_PER_SECOND: f64 = 512.0 * 1024.0;
const BUSY_WRITTEN_PER_SECOND: f64 = 1024.0;

/// What the commands have used since the agent started. A total falls when a process leaves.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// Whether any is running now.
    pub has_commands: bool,
    pub cpu: Duration,
    pub read: u64,
    pub written: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Sample {
    NoCommands,
    Idle,
    Busy,
}

pub struct Busyness {
    sampled_at: Instant,
    totals: Totals,
    /// The latest samples, oldest first.
    window: VecDeque<Sample>,
    /// What was last reported, and when.
    reported: Option<(bool, Instant)>,
}

impl Busyness {
    pub fn new(now: Instant) -> Self {
        Self {
            sampled_at: now,
            totals: Totals::default(),
            window: VecDeque::from([Sample::NoCommands; WINDOW]),
            reported: None,
        }
    }

    pub fn next_sample(&self) -> Instant {
        self.sampled_at + self.reported.map_or(FIRST_INTERVAL, |_| INTERVAL)
    }

    /// Returns whether the commands are busy, if that is to be reported now.
    pub fn handle(&mut self, now: Instant, totals: Totals) -> Option<bool> {
        self.window.pop_front();
        self.window.push_back(self.sample(now, totals));
        self.sampled_at = now;
        self.totals = totals;

        let is_busy = match self.window.iter().filter(|s| **s == Sample::Busy).count() {
            0 => false,
            1 => return None,
            _ => true,
        };
        let is_due = match self.reported {
            // An early "idle" would tell nothing, and would keep the first real news waiting.
            None => !self.window.contains(&Sample::NoCommands),
            Some((was_busy, at)) => was_busy != is_busy && at + REPORT_GAP <= now,
        };
        is_due.then(|| self.reported.insert((is_busy, now)).0)
    }

    fn sample(&self, now: Instant, totals: Totals) -> Sample {
        let seconds = (now - self.sampled_at).as_secs_f64();
        let cpu = totals.cpu.saturating_sub(self.totals.cpu).as_secs_f64();
        let read = totals.read.saturating_sub(self.totals.read) as f64;
        let written = totals.written.saturating_sub(self.totals.written) as f64;
        if cpu > BUSY_CPU_SHARE * seconds
            || read > BUSY_READ_PER_SECOND * seconds
            || written > BUSY_WRITTEN_PER_SECOND * seconds
        {
            Sample::Busy
        } else if totals.has_commands {
            Sample::Idle
        } else {
            Sample::NoCommands
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The reports of ten minutes, with their times. `second` adds what is used in each second.
    fn reports(mut second: impl FnMut(u64, &mut Totals)) -> Vec<(u64, bool)> {
        let start = Instant::now();
        let mut busyness = Busyness::new(start);
        let mut totals = Totals::default();
        let mut reports = Vec::new();
        for elapsed in 1..=600 {
            second(elapsed, &mut totals);
            let now = start + Duration::from_secs(elapsed);
            if busyness.next_sample() <= now {
                reports.extend(busyness.handle(now, totals).map(|busy| (elapsed, busy)));
            }
        }
        reports
    }

    fn spend(totals: &mut Totals, cpu_millis: u64, read: u64, written: u64) {
        totals.has_commands = true;
        totals.cpu += Duration::from_millis(cpu_millis);
        totals.read += read;
        totals.written += written;
    }

    #[test]
    fn a_steady_command_is_reported_once() {
        for (cpu_millis, read, written, is_busy) in [
            (1000, 0, 0, true),
            (62, 0, 0, true),
            (0, 5_000_000, 0, true),
            (0, 0, 20_000, true),
            (0, 0, 0, false),
            (25, 90_000, 80, false),
        ] {
            let reports = reports(|_, totals| spend(totals, cpu_millis, read, written));
            assert_eq!(reports, [(6, is_busy)]);
        }
    }

    #[test]
    fn nothing_is_reported_until_a_command_has_lasted() {
        assert_eq!(reports(|_, _| {}), []);
        let brief = reports(|at, totals| match at % 30 {
            1..=2 => spend(totals, 1000, 0, 0),
            _ => totals.has_commands = false,
        });
        assert_eq!(brief, []);
    }

    #[test]
    fn a_busy_start_is_not_work() {
        let reports = reports(|at, totals| spend(totals, if at == 1 { 900 } else { 0 }, 0, 0));
        assert_eq!(reports, [(8, false)]);
    }

    #[test]
    fn commands_that_end_between_samples_count() {
        let reports = reports(|_, totals| totals.cpu += Duration::from_millis(500));
        assert_eq!(reports, [(6, true)]);
    }

    #[test]
    fn a_change_waits_for_its_minute_and_one_that_has_passed_is_not_sent() {
        let reports = reports(|at, totals| match at {
            ..10 | 80..100 | 300.. => spend(totals, 1000, 0, 0),
            _ => *totals = Totals::default(),
        });
        assert_eq!(reports, [(6, true), (66, false), (306, true)]);
    }

    #[test]
    fn reports_alternate_and_are_a_minute_apart_whatever_the_commands_do() {
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut is_working = false;
            let reports = reports(|_, totals| {
                is_working ^= rng.u8(..20) == 0;
                spend(totals, if is_working { 700 } else { 0 }, 0, 0);
            });
            assert!(reports.len() > 1, "seed {seed}");
            for pair in reports.windows(2) {
                assert!(
                    pair[0].0 + 60 <= pair[1].0 && pair[0].1 != pair[1].1,
                    "seed {seed}"
                );
            }
        }
    }
}
