//! The vector conversions against the scalar ones, and the edges of each type.

use super::*;

/// 2017-01-01T00:00:00 UTC, as NASA's `computeTT2000` gives it.
const NEW_YEAR_2017: i64 = 536_500_869_184_000_000;
const UNIX_2017: i64 = 1_483_228_800 * SECOND;

fn words(values: &[i64]) -> Vec<[u8; 8]> {
    values.iter().map(|value| value.to_le_bytes()).collect()
}

/// Runs of times that cross each leap second, with each special value at each position.
fn runs_around(edges: impl Iterator<Item = i64>, mut check: impl FnMut(&[i64])) {
    let mut rng = fastrand::Rng::with_seed(1);
    for edge in edges {
        for near in [-2 * SECOND, -SECOND, 0, SECOND] {
            for shift in 0..70 {
                check(&(0..70).map(|i| edge.saturating_add(near + i - shift)).collect::<Vec<_>>());
            }
        }
        let quiet: Vec<i64> = (0..70).map(|i| edge.saturating_add(DAY + i)).collect();
        for special in [NAT, NAT + 1, NAT + 2, NAT + 3, i64::MAX, 0, rng.i64(..)] {
            for position in 0..quiet.len() {
                let mut run = quiet.clone();
                run[position] = special;
                check(&run);
            }
        }
    }
}

#[test]
fn vector_tt2000_equals_scalar_around_every_leap_second() {
    let table = leap::table();
    let end = i64::MAX - table.eras.last().unwrap().shift;
    runs_around(table.eras.iter().map(|era| era.first - era.shift).chain([end]), |run| {
        let mut fast = words(run);
        tt2000::all_to_unix(table, &mut fast);
        let plain: Vec<i64> = run.iter().map(|&value| tt2000::to_unix(table, value)).collect();
        assert_eq!(fast, words(&plain));
    });
}

#[test]
fn vector_tt2000_from_unix_equals_scalar_around_every_leap_second() {
    let table = leap::table();
    runs_around(table.eras.iter().map(|era| era.first).chain([i64::MAX]), |run| {
        let mut fast = words(run);
        let fast = tt2000::all_from_unix(table, &mut fast).map(|()| fast);
        let one = |&time: &i64| match time {
            NAT => Ok(tt2000::FILL),
            _ => tt2000::from_unix(table, time.into()).ok_or(time),
        };
        let plain: Result<Vec<i64>, i64> = run.iter().map(one).collect();
        assert_eq!(fast, plain.map(|plain| words(&plain)));
    });
}

#[test]
fn vector_epoch_equals_scalar_with_special_values_at_every_position() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut special = vec![-1e31, 0.0, -0.0, f64::NAN, f64::INFINITY, f64::MIN, 5e-324];
    for end in [-9_223_372_036_854.775_f64, 9_223_372_036_854.775, 2f64.powi(46) - 62_167_219.2e6] {
        let bits = (62_167_219.2e6 + end).to_bits();
        special.extend((bits - 4..bits + 4).map(f64::from_bits));
    }
    special.extend((0..200).map(|_| f64::from_bits(rng.u64(..))));
    for value in special {
        for position in 0..37 {
            let mut run: Vec<f64> = (0..37).map(|_| 5.2e13 + rng.f64() * 2e13).collect();
            run[position] = value;
            let mut fast: Vec<[u8; 8]> = run.iter().map(|value| value.to_le_bytes()).collect();
            epoch::all_to_unix(&mut fast);
            assert_eq!(fast, words(&run.into_iter().map(epoch::to_unix).collect::<Vec<_>>()));
        }
    }
}

#[test]
fn an_instant_in_a_leap_second_is_the_last_nanosecond_of_its_day() {
    let unix = |value| tt2000::to_unix(leap::table(), value);
    assert_eq!(unix(NEW_YEAR_2017), UNIX_2017);
    assert_eq!(unix(NEW_YEAR_2017 - 1), UNIX_2017 - 1);
    assert_eq!(unix(NEW_YEAR_2017 - SECOND), UNIX_2017 - 1);
    assert_eq!(unix(NEW_YEAR_2017 - SECOND - 2), UNIX_2017 - 2);
}

#[test]
fn epoch_rounds_down_to_the_nearest_double_before_1970_too() {
    assert_eq!(epoch::from_unix(-1), Some(62_167_219_200_000.0 - 1.0 / 128.0));
    assert_eq!(epoch::pair_from_unix(-1), Some([62_167_219_199.0, 999_999_999_000.0]));
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..20_000 {
        let time = rng.i64(NAT + 20_000..i64::MAX - 20_000);
        let stored = epoch::from_unix(time.into()).unwrap();
        assert!(epoch::to_unix(stored) <= time && time < epoch::to_unix(stored.next_up()));
    }
}

#[test]
fn tt2000_refuses_dates_before_1707() {
    let time = iso::parse("1700-01-01").unwrap().time as i64;
    assert_eq!(TimeType::Tt2000.store_all(&time.to_le_bytes(), &mut [0; 8]), Err(time));
}

#[test]
fn text_keeps_leap_seconds_and_picoseconds() {
    let leap = (NEW_YEAR_2017 - SECOND / 2).to_le_bytes();
    assert_eq!(TimeType::Tt2000.format(&leap).unwrap(), "2016-12-31T23:59:60.500000000");
    assert_eq!(TimeType::Tt2000.parse("2016-12-31T23:59:60.5").unwrap(), leap);
    assert_eq!(TimeType::Tt2000.parse("2017-12-31T23:59:60.5"), None);
    let pair = [62_167_219_201.0, 7.0].map(f64::to_le_bytes).concat();
    assert_eq!(TimeType::Epoch16.format(&pair).unwrap(), "1970-01-01T00:00:01.000000000007");
    assert_eq!(TimeType::Epoch16.parse("1970-01-01T00:00:01.000000000007").unwrap(), pair);
    assert_eq!(TimeType::Epoch.format(&[0; 8]).unwrap(), "0000-01-01T00:00:00.000");
}

#[test]
fn dates_may_be_compact_or_cut_short_but_not_wrong() {
    for text in ["2017", "2017-01", "20170101", "20170101T0000", "2017-01-01T00:00:00.0Z"] {
        assert_eq!(iso::parse(text).unwrap().time, i128::from(UNIX_2017), "{text}");
    }
    for text in ["", "17", "2017-", "2017-02-30", "2017-1-1", "2017-01-01T24", "+017", "2017é"] {
        assert_eq!(iso::parse(text), None, "{text}");
    }
}

#[test]
fn the_first_unknown_leap_second_follows_a_writers_last_date() {
    let first_after = |date| leap::table().first_after(date).map(|leap| (leap.date, leap.tt2000));
    assert_eq!(first_after(20150701), Some((20170101, NEW_YEAR_2017 - SECOND)));
    assert_eq!(first_after(20161231), first_after(20150701));
    assert_eq!(first_after(20120701).unwrap().0, 20150701);
    assert_eq!([-1, 0, 20170101, 20300101].map(first_after), [None; 4]);
}

#[test]
fn a_table_with_a_bad_line_is_refused_by_its_number() {
    let error =
        leap::LeapTable::parse("; table\n1972 1 1 10 0 0\n1972 7 x 11 0 0\n").err().unwrap();
    assert!(error.message.contains("line 3"), "{error}");
}
