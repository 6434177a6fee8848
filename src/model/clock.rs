//! An injectable clock, so that tests can simulate months and daylight-saving changes.

use jiff::Timestamp;
use tokio::sync::watch;

use super::Seconds;

/// The library's only source of the current time.
#[derive(Clone, Debug)]
pub enum Clock {
    System,
    /// A clock that advances only through [`ManualClock::set`] or [`Clock::sleep`].
    Manual(ManualClock),
}

impl Clock {
    /// Returns the current time, truncated to microseconds.
    pub fn now(&self) -> Timestamp {
        match self {
            Self::System => {
                let now = Timestamp::now();
                Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now)
            }
            Self::Manual(manual_clock) => manual_clock.now(),
        }
    }

    /// Sleeps for `duration`. A manual clock advances immediately, so never race this against I/O:
    /// use Tokio's timers for timeouts.
    pub async fn sleep(&self, duration: Seconds) {
        match self {
            Self::System => tokio::time::sleep(duration.into()).await,
            Self::Manual(manual_clock) => {
                manual_clock.sleep_until(manual_clock.now() + duration).await
            }
        }
    }
}

/// The controller of a [`Clock::Manual`]. Clones share the same time.
#[derive(Clone, Debug)]
pub struct ManualClock {
    now: watch::Sender<Timestamp>,
    should_skip_sleeps: bool,
}

impl ManualClock {
    /// Creates a clock that is stopped at `start`.
    pub fn new(start: Timestamp) -> Self {
        Self { now: watch::Sender::new(start), should_skip_sleeps: true }
    }

    /// A handle on the same time whose sleeps wait for [`Self::set`] instead of skipping ahead.
    /// Use it where the order of waiters matters, since skipping outruns tasks that await I/O.
    #[must_use]
    pub fn without_skipping(&self) -> Self {
        Self { should_skip_sleeps: false, ..self.clone() }
    }

    pub fn now(&self) -> Timestamp {
        *self.now.borrow()
    }

    /// Sets the time, which may move backwards.
    pub fn set(&self, now: Timestamp) {
        self.now.send_replace(now);
    }

    async fn sleep_until(&self, wake_time: Timestamp) {
        if self.should_skip_sleeps {
            // Concurrent sleeps overlap, as they do on a real clock.
            tokio::task::yield_now().await;
            self.now.send_modify(|now| *now = wake_time.max(*now));
        } else {
            self.now.subscribe().wait_for(|&now| now >= wake_time).await.ok();
        }
    }
}
