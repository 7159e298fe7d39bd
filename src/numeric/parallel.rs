//! Sharing tasks between threads. No sum is cut by the thread count, so results never depend on it.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Waking a thread takes tens of microseconds, so shorter work stays with the caller.
const LEAST_SHARED_NANOSECONDS: usize = 120_000;
/// The time between checks for an interrupt. It is too short for a user to notice, and a check has to take the GIL.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// The number of threads, or 0 until it is first set or needed.
static THREADS: AtomicUsize = AtomicUsize::new(0);
static INTERRUPT_CHECK: OnceLock<fn() -> bool> = OnceLock::new();
static POOL: Mutex<Option<Pool>> = Mutex::new(None);

/// The threads that work beside the calling one.
struct Pool {
    /// The id of the process that started them.
    process: u32,
    threads: Arc<ThreadPool>,
}

thread_local! {
    static WORKS_ALONE: Cell<bool> = const { Cell::new(false) };
}

/// From now on, the calling thread shares none of its work, because others like it keep the cores busy.
pub fn work_alone() {
    WORKS_ALONE.set(true);
}

/// The number of threads that the calling thread may use.
pub fn threads() -> usize {
    if WORKS_ALONE.get() {
        return 1;
    }
    if THREADS.load(Relaxed) == 0 {
        set_threads(std::thread::available_parallelism().map_or(1, usize::from));
    }
    THREADS.load(Relaxed)
}

pub fn set_threads(count: usize) {
    THREADS.store(count, Relaxed);
}

/// Installs the function that tells whether the user wants to stop. The calling thread runs it between tasks.
pub fn set_interrupt_check(check: fn() -> bool) {
    INTERRUPT_CHECK.get_or_init(|| check);
}

/// A private pool of `count` threads, or none if the system refuses them or another thread is fetching the pool.
fn pool(count: usize) -> Option<Arc<ThreadPool>> {
    // Waiting could last for ever: a forked child inherits the lock without the thread that held it.
    let mut slot = POOL.try_lock().ok()?;
    let process = std::process::id();
    // A forked child inherits the pool without its threads: using it would hang, and so could dropping it.
    std::mem::forget(slot.take_if(|pool| pool.process != process));
    if slot.as_ref().is_none_or(|pool| pool.threads.current_num_threads() != count) {
        let threads = ThreadPoolBuilder::new().num_threads(count).build().ok()?;
        *slot = Some(Pool { process, threads: Arc::new(threads) });
    }
    slot.as_ref().map(|pool| pool.threads.clone())
}

/// Runs `work` on every task, on several threads if that is worth it. Returns whether `interrupt_check` stopped it.
fn share<T>(
    tasks: impl Iterator<Item = T> + Send,
    nanoseconds: usize,
    work: impl Fn(T) + Sync,
    interrupt_check: Option<&fn() -> bool>,
) -> bool {
    let (_, most_tasks) = tasks.size_hint();
    let is_shared = nanoseconds >= LEAST_SHARED_NANOSECONDS && most_tasks != Some(1) && threads() > 1;
    let queue = Mutex::new(tasks);
    let stopped = AtomicBool::new(false);
    let drain = |interrupt_check: Option<&fn() -> bool>| {
        // While tasks are shared the cores are busy, so the work inside a task stays on its thread.
        let was_alone = WORKS_ALONE.get();
        WORKS_ALONE.set(was_alone || is_shared);
        let mut last_poll = Instant::now();
        while !stopped.load(Relaxed) {
            let Some(task) = queue.lock().ok().and_then(|mut tasks| tasks.next()) else { break };
            work(task);
            if let Some(check) = interrupt_check
                && last_poll.elapsed() > POLL_INTERVAL
            {
                stopped.store(check(), Relaxed);
                last_poll = Instant::now();
            }
        }
        WORKS_ALONE.set(was_alone);
    };
    let others = if is_shared { pool(threads() - 1) } else { None };
    match others {
        Some(pool) => pool.in_place_scope(|scope| {
            for _ in 0..pool.current_num_threads() {
                scope.spawn(|_| drain(None));
            }
            drain(interrupt_check);
        }),
        None => drain(interrupt_check),
    }
    stopped.into_inner()
}

/// Runs `work` on every task. `nanoseconds` is a rough guess at the total on one thread.
pub fn for_each<T>(
    tasks: impl Iterator<Item = T> + Send,
    nanoseconds: usize,
    work: impl Fn(T) + Sync,
) -> Result<(), Interrupted> {
    let was_stopped = share(tasks, nanoseconds, work, INTERRUPT_CHECK.get());
    if was_stopped { Err(Interrupted) } else { Ok(()) }
}

/// [`for_each`] for one pass over the data, which is too short to be worth interrupting.
pub fn pass<T>(tasks: impl Iterator<Item = T> + Send, nanoseconds: usize, work: impl Fn(T) + Sync) {
    share(tasks, nanoseconds, work, None);
}

/// [`for_each`], with the results in the tasks' order.
pub fn map<T, R: Send>(
    tasks: impl ExactSizeIterator<Item = T> + Send,
    nanoseconds: usize,
    work: impl Fn(T) -> R + Sync,
) -> Result<Vec<R>, Interrupted> {
    let mut results: Vec<Option<R>> = (0..tasks.len()).map(|_| None).collect();
    for_each(tasks.zip(&mut results), nanoseconds, |(task, result)| *result = Some(work(task)))?;
    Ok(results.into_iter().flatten().collect())
}
