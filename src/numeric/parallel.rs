//! Sharing tasks between threads. No sum is cut by the thread count, so results never depend on it.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Waking a thread takes tens of microseconds, so shorter work stays with the caller.
const LEAST_SHARED_NANOSECONDS: usize = 120_000;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

static THREADS: AtomicUsize = AtomicUsize::new(0);
static INTERRUPT_CHECK: OnceLock<fn() -> bool> = OnceLock::new();
static HELPERS: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);

thread_local! {
    static WORKS_ALONE: Cell<bool> = const { Cell::new(false) };
}

/// From now on, the calling thread shares none of its work, because others like it keep the cores busy.
pub fn work_alone() {
    WORKS_ALONE.set(true);
}

/// The number that the calling thread may use.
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

/// Installs what the calling thread asks between tasks, to learn that the user wants to stop.
pub fn set_interrupt_check(check: fn() -> bool) {
    INTERRUPT_CHECK.get_or_init(|| check);
}

/// A private pool, or none if the system refuses more threads or another thread is fetching the pool.
fn helpers(count: usize) -> Option<Arc<ThreadPool>> {
    // Waiting could last for ever: a forked child inherits the lock without the thread that held it.
    let mut slot = HELPERS.try_lock().ok()?;
    let process = std::process::id();
    // A forked child inherits the pool without its threads: using it would hang, and so could dropping it.
    std::mem::forget(slot.take_if(|(owner, _)| *owner != process));
    if slot.as_ref().is_none_or(|(_, pool)| pool.current_num_threads() != count) {
        *slot = Some((process, Arc::new(ThreadPoolBuilder::new().num_threads(count).build().ok()?)));
    }
    slot.as_ref().map(|(_, pool)| pool.clone())
}

/// Returns whether `interrupt_check` stopped it.
fn share<T>(
    tasks: impl Iterator<Item = T> + Send,
    nanoseconds: usize,
    work: impl Fn(T) + Sync,
    interrupt_check: Option<&fn() -> bool>,
) -> bool {
    let shared = nanoseconds >= LEAST_SHARED_NANOSECONDS && tasks.size_hint().1 != Some(1) && threads() > 1;
    let (queue, stopped) = (Mutex::new(tasks), AtomicBool::new(false));
    let drain = |interrupt_check: Option<&fn() -> bool>| {
        let (mut polled, was_alone) = (Instant::now(), WORKS_ALONE.replace(shared || WORKS_ALONE.get()));
        while !stopped.load(Relaxed) {
            let Some(task) = queue.lock().ok().and_then(|mut tasks| tasks.next()) else { break };
            work(task);
            if let Some(check) = interrupt_check.filter(|_| polled.elapsed() > POLL_INTERVAL) {
                stopped.store(check(), Relaxed);
                polled = Instant::now();
            }
        }
        WORKS_ALONE.set(was_alone);
    };
    match shared.then(|| helpers(threads() - 1)).flatten() {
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
    if share(tasks, nanoseconds, work, INTERRUPT_CHECK.get()) { Err(Interrupted) } else { Ok(()) }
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
