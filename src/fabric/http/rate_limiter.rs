//! The rate limiter: one quota of requests per minute, divided among the waiting priorities.

use std::collections::VecDeque;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::model::{Clock, Seconds};

/// One second more than a minute, so that requests delayed in transit cannot exceed the limit.
const WINDOW: Seconds = Seconds::new(61);

/// The purpose of a request. When the quota is exhausted, each waiting priority gets its share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// The listings that keep deadlines within `stale_after`.
    DeadlineListing,
    /// The activities that `require: no_failed_activities` needs.
    ActivityCheck,
    /// The other requests for pipelines with a deadline.
    Deadline,
    /// New runs and their detail.
    NewRuns,
    /// Workspace, pipeline and schedule listings.
    Discovery,
    /// Runs from before the exporter started.
    History,
    /// Optional evidence.
    Optional,
}

impl Priority {
    /// Returns this priority's share of the quota while every priority is waiting.
    pub fn compute_guaranteed_share(self) -> f64 {
        WEIGHTS[self as usize] as f64 / WEIGHTS.iter().sum::<u64>() as f64
    }
}

/// Indexed by `Priority`. The first two dominate without starving the others, whose weights are
/// percentages of the remainder.
const WEIGHTS: [u64; 7] = [2100, 210, 50, 30, 10, 7, 3];
/// The least common multiple of `WEIGHTS`, so that every virtual time step is an integer.
const WEIGHT_LCM: u64 = 2100;

pub(in crate::fabric) struct RateLimiter {
    clock: Clock,
    state: Mutex<LimiterState>,
    /// Held by the waiter that runs the refill timer and grants permits to the queued waiters.
    timer_lock: tokio::sync::Mutex<()>,
}

impl RateLimiter {
    pub fn new(requests_per_minute: u32, clock: Clock) -> Self {
        let state = LimiterState {
            window: RateWindow::new(requests_per_minute),
            queues: FairQueue::default(),
        };
        Self { clock, state: Mutex::new(state), timer_lock: tokio::sync::Mutex::default() }
    }

    /// Waits for a permit to send one request with `priority`.
    pub async fn acquire_permit(&self, priority: Priority) {
        let (waiter, permit_receiver) = oneshot::channel();
        self.state.lock().queues.push_waiter(priority, waiter);
        if self.grant_permits().is_some() {
            tokio::select! {
                biased;
                _ = permit_receiver => {}
                () = self.run_timer() => {}
            }
        }
    }

    /// Counts the requests that `previous` has permitted against this limiter's window.
    pub fn copy_window_from(&self, previous: &Self) {
        let previous_window = previous.state.lock().window.clone();
        let window = &mut self.state.lock().window;
        *window = RateWindow {
            requests_per_minute: window.requests_per_minute,
            spacing: window.spacing,
            burst_tolerance: window.burst_tolerance,
            ..previous_window
        };
    }

    async fn run_timer(&self) {
        let _guard = self.timer_lock.lock().await;
        while let Some(delay) = self.grant_permits() {
            self.clock.sleep(delay).await;
        }
    }

    /// Grants all available permits. Returns the delay until the next one if any waiter remains.
    fn grant_permits(&self) -> Option<Seconds> {
        let LimiterState { window, queues } = &mut *self.state.lock();
        let now = self.clock.now();
        while let Some(index) = queues.select_queue() {
            match window.try_acquire(now) {
                Ok(()) => queues.grant_permit(index),
                Err(delay) => return Some(delay),
            }
        }
        None
    }
}

struct LimiterState {
    window: RateWindow,
    queues: FairQueue,
}

/// Selects the next waiter by start-time fair queueing.
#[derive(Default)]
struct FairQueue {
    queues: [WaiterQueue; WEIGHTS.len()],
    /// The virtual time of the latest permit. An idle queue resumes from it, so it accumulates no
    /// credit.
    virtual_time: u64,
}

#[derive(Default)]
struct WaiterQueue {
    waiters: VecDeque<oneshot::Sender<()>>,
    virtual_time: u64,
}

impl FairQueue {
    fn push_waiter(&mut self, priority: Priority, waiter: oneshot::Sender<()>) {
        let queue = &mut self.queues[priority as usize];
        queue.virtual_time = queue.virtual_time.max(self.virtual_time);
        queue.waiters.push_back(waiter);
    }

    fn select_queue(&mut self) -> Option<usize> {
        for queue in &mut self.queues {
            while queue.waiters.pop_front_if(|waiter| waiter.is_closed()).is_some() {}
        }
        let nonempty_queues =
            self.queues.iter().enumerate().filter(|(_, queue)| !queue.waiters.is_empty());
        nonempty_queues.min_by_key(|(_, queue)| queue.virtual_time).map(|(index, _)| index)
    }

    fn grant_permit(&mut self, index: usize) {
        let queue = &mut self.queues[index];
        self.virtual_time = queue.virtual_time;
        queue.virtual_time += WEIGHT_LCM / WEIGHTS[index];
        if let Some(waiter) = queue.waiters.pop_front() {
            // If the waiter has just been cancelled, its permit is lost, which is harmless.
            let _ = waiter.send(());
        }
    }
}

/// A sliding window with even pacing. It keeps its own monotonic time, so a backward step of the
/// clock cannot stall it.
#[derive(Clone)]
struct RateWindow {
    requests_per_minute: usize,
    spacing: Seconds,
    burst_tolerance: Seconds,
    last_clock_time: Timestamp,
    elapsed: Seconds,
    /// The time of the next request if all were evenly spaced.
    next_due_at: Seconds,
    /// The time at which each request leaves the window.
    expiries: VecDeque<Seconds>,
}

impl RateWindow {
    fn new(requests_per_minute: u32) -> Self {
        let requests_per_minute = requests_per_minute.max(1);
        let spacing = Seconds::from(60.0 / f64::from(requests_per_minute));
        Self {
            requests_per_minute: requests_per_minute as usize,
            spacing,
            burst_tolerance: spacing
                .mul_f64(f64::from((requests_per_minute / 10).saturating_sub(1))),
            last_clock_time: Timestamp::MAX,
            elapsed: Seconds::ZERO,
            next_due_at: Seconds::ZERO,
            expiries: VecDeque::new(),
        }
    }

    fn advance_time(&mut self, clock_time: Timestamp) -> Seconds {
        self.elapsed += Seconds::between(self.last_clock_time, clock_time);
        self.last_clock_time = clock_time;
        self.elapsed
    }

    /// Takes one permit, or returns the delay until one is available.
    fn try_acquire(&mut self, clock_time: Timestamp) -> Result<(), Seconds> {
        let now = self.advance_time(clock_time);
        while self.expiries.pop_front_if(|expiry| *expiry <= now).is_some() {}
        let full_until =
            self.expiries.front().filter(|_| self.expiries.len() >= self.requests_per_minute);
        let available_at =
            (self.next_due_at - self.burst_tolerance).max(*full_until.unwrap_or(&now));
        if available_at > now {
            return Err(available_at - now);
        }
        self.next_due_at = self.next_due_at.max(now) + self.spacing;
        self.expiries.push_back(now + WINDOW);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::future::join_all;
    use itertools::Itertools;

    use super::*;
    use crate::model::ManualClock;

    const PRIORITIES: [Priority; 5] = [
        Priority::Optional,
        Priority::History,
        Priority::Discovery,
        Priority::NewRuns,
        Priority::Deadline,
    ];

    /// Creates a limiter of one request per second whose burst is exhausted.
    async fn create_saturated_limiter() -> RateLimiter {
        let rate_limiter =
            RateLimiter::new(60, Clock::Manual(ManualClock::new(Timestamp::UNIX_EPOCH)));
        for _ in 0..6 {
            rate_limiter.acquire_permit(Priority::NewRuns).await;
        }
        rate_limiter.state.lock().queues = FairQueue::default();
        rate_limiter
    }

    /// Returns the order in which permits are granted when 200 callers wait with each of
    /// `priorities`.
    async fn record_grant_order(
        rate_limiter: RateLimiter,
        priorities: &[Priority],
    ) -> Vec<(Priority, usize)> {
        let order = Mutex::new(Vec::new());
        let callers =
            priorities.iter().cartesian_product(0..200).map(async |(&priority, index)| {
                rate_limiter.acquire_permit(priority).await;
                order.lock().push((priority, index));
            });
        join_all(callers).await;
        order.into_inner()
    }

    fn count_grants(order: &[(Priority, usize)], priority: Priority) -> usize {
        order.iter().filter(|(granted_priority, _)| *granted_priority == priority).count()
    }

    #[tokio::test]
    async fn waiting_priorities_share_by_weight_in_fifo_order() {
        let order = record_grant_order(create_saturated_limiter().await, &PRIORITIES).await;
        assert_eq!(
            PRIORITIES.map(|priority| count_grants(&order[..100], priority)),
            [3, 7, 10, 30, 50]
        );
        assert_eq!(order[0].0, Priority::Deadline, "the higher priority wins ties");
        for priority in PRIORITIES {
            assert!(order.iter().filter(|caller| caller.0 == priority).is_sorted());
        }
    }

    #[tokio::test]
    async fn share_of_idle_priorities_is_redistributed() {
        let priorities = [Priority::History, Priority::Optional];
        let order = record_grant_order(create_saturated_limiter().await, &priorities).await;
        assert_eq!(priorities.map(|priority| count_grants(&order[..100], priority)), [70, 30]);
    }

    #[tokio::test]
    async fn idle_priority_accumulates_no_credit() {
        let rate_limiter = create_saturated_limiter().await;
        for _ in 0..500 {
            rate_limiter.acquire_permit(Priority::NewRuns).await;
        }
        let order =
            record_grant_order(rate_limiter, &[Priority::Deadline, Priority::NewRuns]).await;
        assert!((29..=30).contains(&count_grants(&order[..80], Priority::NewRuns)));
    }

    #[tokio::test]
    async fn deadline_listings_dominate_without_starving_other_priorities() {
        let order = record_grant_order(
            create_saturated_limiter().await,
            &[Priority::Deadline, Priority::DeadlineListing],
        )
        .await;
        assert_eq!(count_grants(&order[..172], Priority::Deadline), 4);
    }

    #[tokio::test]
    async fn cancelled_waiter_consumes_no_permit() {
        let rate_limiter = create_saturated_limiter().await;
        for _ in 0..10 {
            assert_eq!(rate_limiter.acquire_permit(Priority::Deadline).now_or_never(), None);
        }
        rate_limiter.acquire_permit(Priority::Optional).await;
        assert_eq!(rate_limiter.clock.now(), Timestamp::UNIX_EPOCH + Seconds::new(1));
    }
}
