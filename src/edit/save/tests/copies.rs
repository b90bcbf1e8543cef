//! A marked file that is copied or renamed before it is recovered.

use super::process::*;

const COPY: &str = "/d/kept.cdf";

/// A process that finds the CDF marked, and `B` on its way to 1.
fn after_a_crash() -> Process {
    let writer = Process::on(disk_with("plain.cdf"));
    writer.die_while_filling(1);
    Process::on(writer.another_process())
}

#[test]
fn a_file_and_its_copies_are_recovered_in_any_order_and_the_last_takes_the_journal() {
    const THIRD: &str = "/d/a.cdf.bak";
    for order in [[CDF, COPY, THIRD], [COPY, CDF, THIRD], [COPY, THIRD, CDF], [CDF, THIRD, COPY]] {
        let process = after_a_crash();
        process.put(COPY, process.bytes(CDF));
        process.put(THIRD, process.bytes(CDF));
        for path in order {
            assert_eq!(process.read(path), Ok(1), "{path} of {order:?}");
        }
        let is_journal = |name: &String| name.starts_with('.');
        let left = process.names("/d").into_iter().filter(is_journal).count();
        assert_eq!(left, 0, "{order:?}");
    }
}

#[test]
fn a_copy_that_takes_the_name_of_the_original_leaves_it_recoverable() {
    let process = after_a_crash();
    process.mv(CDF, COPY);
    process.put(CDF, process.bytes(COPY));
    process.save(fill(2)).unwrap();
    assert_eq!((process.read(CDF), process.read(COPY)), (Ok(2), Ok(1)));
    assert_eq!(process.names("/d"), ["a.cdf", "kept.cdf"]);
}

#[test]
fn an_original_that_is_moved_away_and_back_is_recoverable_after_any_copy_has_been() {
    const AWAY: &str = "/elsewhere/a.cdf";
    for copies in [&[CDF][..], &[COPY], &[CDF, COPY], &[COPY, CDF]] {
        let process = after_a_crash();
        process.mv(CDF, AWAY);
        copies.iter().for_each(|copy| process.put(copy, process.bytes(AWAY)));
        for copy in copies {
            assert_eq!(process.read(copy), Ok(1), "{copy} of {copies:?}");
        }
        process.put(CDF, fixture("cdf/plain.cdf"));
        process.save(fill(2)).unwrap();
        process.mv(AWAY, "/d/original.cdf");
        assert_eq!(process.read("/d/original.cdf"), Ok(1), "after {copies:?}");
        assert!(process.names("/d").iter().all(|name| !name.starts_with('.')), "{copies:?}");
    }
}

#[test]
fn a_copy_stays_recoverable_after_a_backup_is_restored_over_the_original() {
    let process = after_a_crash();
    process.put(COPY, process.bytes(CDF));
    process.put(CDF, fixture("cdf/plain.cdf"));
    process.save(fill(2)).unwrap();
    assert_eq!(process.read(COPY), Ok(1));
}

#[test]
fn a_file_that_is_moved_away_and_back_finds_its_journal_though_its_name_was_used() {
    let process = after_a_crash();
    process.mv(CDF, "/elsewhere/a.cdf");
    process.put(CDF, fixture("cdf/plain.cdf"));
    process.save(fill(2)).unwrap();
    process.mv("/elsewhere/a.cdf", COPY);
    assert_eq!(process.read(COPY), Ok(1));
    assert_eq!(process.names("/d"), ["a.cdf", "kept.cdf"]);
}

#[test]
fn recovering_a_copy_that_was_taken_during_a_save_does_not_disturb_the_save() {
    let writer = Process::on(disk_with("plain.cdf"));
    let reader = Process::on(writer.another_process());
    writer.before_call(0, is_overwrite, move |store| {
        store.put(COPY, store.bytes(CDF));
        assert_eq!(reader.read(COPY), Ok(1));
        assert!(store.exists(JOURNAL));
        Ok(())
    });
    writer.save(fill(1)).unwrap();
    assert_eq!(writer.names("/d"), ["a.cdf", "kept.cdf"]);
}
