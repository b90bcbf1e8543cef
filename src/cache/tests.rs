use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::*;
use crate::base::interrupt::{self, interrupted};
use crate::base::threads::Parallel;
use crate::base::{Id, Result};

/// Byte `i` is `i % 251`, made in atoms of a given size.
struct Ramp {
    size: u64,
    atom: u64,
    costly: bool,
    filled: Arc<AtomicUsize>,
}

impl Recipe for Ramp {
    fn size(&self) -> u64 {
        self.size
    }

    fn atom(&self, at: u64) -> Range<u64> {
        let start = at - at % self.atom;
        start..self.size.min(start + self.atom)
    }

    fn fill(&self, at: u64, out: &mut [u8]) -> Result<()> {
        assert_eq!(at % self.atom, 0);
        self.filled.fetch_add(out.len(), Relaxed);
        out.iter_mut().zip(at..).for_each(|(byte, at)| *byte = (at % 251) as u8);
        Ok(())
    }

    fn is_costly(&self) -> bool {
        self.costly
    }
}

fn ramp(cache: &Arc<Cache>, size: u64, atom: u64, costly: bool) -> (ContentRef, Arc<AtomicUsize>) {
    let filled = Arc::<AtomicUsize>::default();
    let recipe = Ramp { size, atom, costly, filled: filled.clone() };
    (cache.content(Id::of((size, atom, costly)), recipe), filled)
}

#[test]
fn any_range_reads_right_through_a_cache_that_is_too_small() {
    let cache = Cache::new(1 << 20, 2).unwrap();
    let mut rng = fastrand::Rng::with_seed(4);
    for (atom, costly) in [(1, false), (12, true), (70_001, true), (700_000, true), (9, false)] {
        let (content, _) = ramp(&cache, 5_000_000, atom, costly);
        let ahead = LookAhead::default();
        for _ in 0..30 {
            let start = rng.u64(..4_000_000);
            let range = start..start + rng.u64(..600_000);
            ahead.note(&cache, &content, &range);
            let bytes = content.to_vec(range.clone()).unwrap();
            assert!(bytes.into_iter().eq(range.map(|at| (at % 251) as u8)));
            assert!(cache.used() <= 1 << 20);
        }
    }
}

#[test]
fn a_piece_is_made_once_however_many_readers_wait() {
    let cache = Cache::new(16 << 20, 2).unwrap();
    let (content, filled) = ramp(&cache, 4 << 20, 100_000, true);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| content.to_vec(0..4 << 20).unwrap());
        }
    });
    assert_eq!(filled.load(Relaxed), 4 << 20);
}

#[test]
fn a_random_reader_gets_no_look_ahead() {
    let cache = Cache::new(64 << 20, 2).unwrap();
    let (content, filled) = ramp(&cache, 40 << 20, 1 << 16, true);
    let ahead = LookAhead::default();
    for block in [300, 7, 500, 90] {
        let range = block << 16..(block + 1) << 16;
        ahead.note(&cache, &content, &range);
        content.to_vec(range).unwrap();
    }
    cache.workers().unwrap().broadcast(|_| ());
    assert_eq!(filled.load(Relaxed), 4 << 16);
}

#[test]
fn a_read_on_several_threads_computes_each_block_once() {
    let cache = Cache::new(4 << 20, 3).unwrap();
    let (content, filled) = ramp(&cache, 9 << 20, 3 << 16, false);
    let mut out = vec![0; 9 << 20];
    let opened = content.clone();
    let values = &crate::dataset::Values::new(Id::default(), &cache, move || Ok(opened.clone()));
    crate::reader::read_all(
        &cache,
        vec![crate::reader::Destination { values, at: 0, out: &mut out }],
    )
    .unwrap();
    assert_eq!(filled.load(Relaxed), 9 << 20);
    assert!(out == content.to_vec(0..9 << 20).unwrap());
}

#[test]
fn a_value_past_the_whole_budget_outlives_small_ones_but_not_three_of_its_size() {
    struct Weighing(u64);
    impl Weigh for Weighing {
        fn weight(&self) -> u64 {
            self.0
        }
    }
    let cache = MetadataCache::new(1 << 20);
    let add = |number: u32, weight| drop(cache.insert(Id::of(number), Weighing(weight)));
    add(0, 2 << 20);
    (1..100).for_each(|number| add(number, 1000));
    assert!(cache.get::<Weighing>(Id::of(0u32)).is_some());
    (100..103).for_each(|number| add(number, 2 << 20));
    (103..110).for_each(|number| add(number, 1000));
    assert!(cache.get::<Weighing>(Id::of(0u32)).is_none());
}

#[test]
fn a_job_that_reads_forwards_makes_each_block_once_and_keeps_none() {
    let cache = Cache::for_one_job().unwrap();
    let (content, filled) = ramp(&cache, 6_000_000, 60_000, true);
    for step in crate::base::bytes::steps(0..6_000_000, 7001) {
        let bytes = content.to_vec(step.clone()).unwrap();
        assert!(bytes.into_iter().eq(step.map(|at| (at % 251) as u8)));
    }
    assert_eq!((filled.load(Relaxed), cache.used()), (6_000_000, 0));
}

#[test]
fn a_job_gets_a_whole_block_without_the_others_of_its_piece() {
    let cache = Cache::for_one_job().unwrap();
    let (content, filled) = ramp(&cache, 100_000, 20_000, true);
    content.to_vec(20_000..40_000).unwrap();
    assert_eq!((filled.load(Relaxed), cache.used()), (20_000, 0));
}

#[test]
fn work_in_parallel_nests_and_waits_for_no_thread_that_is_busy() {
    let cache = Cache::new(1 << 20, 2).unwrap();
    let (release, done) = (Arc::new(std::sync::Barrier::new(3)), AtomicUsize::new(0));
    for release in [release.clone(), release.clone()] {
        cache.in_background(move || _ = release.wait());
    }
    let add = |number| {
        done.fetch_add(number, Relaxed);
        Ok(())
    };
    cache.in_parallel(vec![(); 5], |()| cache.in_parallel(vec![1, 2, 3], add)).unwrap();
    assert_eq!(done.load(Relaxed), 30);
    release.wait();
}

#[test]
fn a_task_that_panics_fails_its_work_and_no_other() {
    let cache = Cache::new(1 << 20, 2).unwrap();
    let divide = |number: u32| {
        std::hint::black_box(1 / number);
        Ok(())
    };
    assert!(cache.in_parallel(vec![1, 0, 2, 3], divide).is_err());
    assert!(cache.in_parallel(vec![1, 2, 3], divide).is_ok());
}

/// Another job could wait for a piece that this very thread is making.
#[test]
fn a_decoding_thread_that_waits_for_its_own_threads_takes_no_other_job() {
    let cache = Cache::new(1 << 20, 1).unwrap();
    let (log, events) = std::sync::mpsc::channel();
    let other_log = log.clone();
    cache.in_background(move || {
        let sleep = |&millis: &u64| std::thread::sleep(Duration::from_millis(millis));
        let _ =
            Parallel { threads: 2, ahead: 2 }.each(&[0, 100], sleep, |_, ()| Err(interrupted()));
        log.send("waited").unwrap();
    });
    cache.in_background(move || other_log.send("other").unwrap());
    assert_eq!(events.iter().collect::<Vec<_>>(), ["waited", "other"]);
}

#[test]
fn an_interrupt_reaches_a_helper_while_the_caller_only_waits() {
    let (cache, caller) = (Cache::new(1 << 20, 2).unwrap(), std::thread::current().id());
    let (both_at_work, is_signalled) =
        (std::sync::Barrier::new(2), Arc::new(AtomicBool::new(false)));
    let seen = is_signalled.clone();
    let check = move || if seen.load(Relaxed) { Err(interrupted()) } else { Ok(()) };
    let work = |()| {
        both_at_work.wait();
        if std::thread::current().id() == caller {
            return Ok(());
        }
        for _ in 0..1000 {
            std::thread::sleep(Duration::from_millis(5));
            is_signalled.store(true, Relaxed);
            interrupt::check()?;
        }
        Ok(())
    };
    let outcome = interrupt::with_check(check, || cache.in_parallel(vec![(); 2], work));
    assert_eq!(outcome.unwrap_err().message, "interrupted");
}
