//! The names of ranges, and the records that they take.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::{Id, Result};
use crate::cache::{Content, ContentRef};
use crate::cdf::DataType::{Int4, Tt2000};
use crate::dataset::sample::{TT2000_2019, dataset, read, times, variable};
use crate::dataset::{TimeRange, Values, ViewPath};
use crate::time::{SECOND, iso};

fn range(text: &str) -> TimeRange {
    TimeRange::parse(text).unwrap()
}

/// Between two counts of seconds since the start of 2019.
fn seconds(from: i64, to: i64) -> TimeRange {
    let text = |seconds| iso::format(range("2019").from + seconds * SECOND);
    range(&format!("{}..{}", text(from), text(to)))
}

#[test]
fn a_period_runs_up_to_the_next_one() {
    for (period, same) in [
        ("2019", "2019..2020"),
        ("2019-12", "2019-12..2020-01"),
        ("202002", "2020-02..2020-03"),
        ("2020-02-29", "2020-02-29..2020-03"),
        ("20190301T23", "2019-03-01T23..2019-03-02"),
        ("2016-12-31T23:59Z", "2016-12-31T23:59..2017"),
        ("9999", "9999.."),
    ] {
        assert_eq!(range(period), range(same), "{period}");
    }
    for nonsense in ["", "2019-13", "2019T12", "2019-03-01T00:00:00", "19"] {
        assert!(TimeRange::parse(nonsense).is_err(), "{nonsense}");
    }
}

#[test]
fn views_nest_in_any_order_and_ranges_intersect() {
    let path = |text: &str| {
        text.split('/').fold(ViewPath::default(), |path, name| path.join(name).unwrap().unwrap())
    };
    let wanted = path("@2019-03-01..2019-03-02/@valid/@unix");
    assert_eq!(path("@unix/@2019-03/@valid/@nan/@..2019-03-02"), wanted);
    assert_eq!(path("@nan/@../@20190301/@unix/@valid"), wanted);
    assert!(path("@2019/@2021").range.unwrap().times().is_empty());
}

#[test]
fn a_range_equals_a_filter_on_sorted_strayed_and_shuffled_axes_with_nat() {
    let (mut random, count) = (fastrand::Rng::with_seed(1), 20_000);
    for swaps in [0, 2, 20_000] {
        let mut stored: Vec<i64> = (0..count).map(|second| TT2000_2019 + second * SECOND).collect();
        stored[5000] = i64::MIN;
        stored[8192..12288].fill(i64::MIN);
        for _ in 0..swaps {
            stored.swap(random.usize(..20_000), random.usize(..20_000));
        }
        let numbers: Vec<i32> = (0..count as i32).collect();
        let own = dataset([variable("Epoch", Tt2000, &stored), variable("n", Int4, &numbers)]);
        let mut edges = [-1, 0, 1, 4095, 4096, 4097, 8192, 12288, 16384, count - 1, count];
        for _ in 0..30 {
            random.shuffle(&mut edges);
            let (from, to) = (edges[0].min(edges[1]), edges[0].max(edges[1]));
            let within = TT2000_2019 + from * SECOND..TT2000_2019 + to * SECOND;
            let mut wanted = numbers.clone();
            wanted.retain(|&number| within.contains(&stored[number as usize]));
            let view = own.in_range(seconds(from, to)).unwrap();
            assert!(read::<i32>(&view.variable(1).values) == wanted, "{swaps}: {from}..{to}");
        }
    }
}

struct Counted(ContentRef, Arc<AtomicU64>);

impl Content for Counted {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn copy(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.1.fetch_add(out.len() as u64, Relaxed);
        self.0.copy(at, out)
    }
}

#[test]
fn a_second_range_reads_only_the_two_ends_of_what_it_takes() {
    let mut axis = dataset([times("Epoch", 0..400_000)]).variable(0);
    let bytes_read = Arc::new(AtomicU64::new(0));
    let counted: ContentRef = Arc::new(Counted(axis.values.open().unwrap(), bytes_read.clone()));
    axis.values = Values::new(Id::of("counted"), &axis.values.cache, move || Ok(counted.clone()));
    let mut own = dataset([]);
    own.push(axis);

    own.in_range(seconds(0, 10)).unwrap();
    assert!(bytes_read.swap(0, Relaxed) >= 8 * 400_000);
    assert_eq!(own.in_range(seconds(1000, 300_000)).unwrap().variable(0).records, 299_000);
    assert_eq!(bytes_read.load(Relaxed), 2 * 8 * 4096);
}
