//! What a long command shows on a terminal, and nowhere else.

use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

use crate::store::traffic::{BYTES, REQUESTS};

const TICK: Duration = Duration::from_millis(200);

/// A bar that also shows what has come from other hosts, even while its own count stands still.
pub fn progress_bar(total: u64, counts: &str) -> ProgressBar {
    let bar = with_template(total, &format!("{{wide_bar}} {counts}, {{eta}} left{{fetched}}"));
    if REQUESTS.load(Relaxed) > 0 {
        bar.enable_steady_tick(TICK);
    }
    bar
}

/// Does work that may download something before there is anything to count.
pub fn while_fetching<T>(work: impl FnOnce() -> T) -> T {
    let line = with_template(0, "{waiting}{fetched}");
    if line.is_hidden() {
        return work();
    }
    line.enable_steady_tick(TICK);
    work()
}

fn with_template(total: u64, template: &str) -> ProgressBar {
    let waiting = |state: &ProgressState, out: &mut dyn Write| {
        if REQUESTS.load(Relaxed) > 0 {
            let _ = write!(out, "asking the server for {} s", state.elapsed().as_secs());
        }
    };
    let fetched = |_: &ProgressState, out: &mut dyn Write| {
        if REQUESTS.load(Relaxed) > 0 {
            let _ = write!(out, "; {} fetched", HumanBytes(BYTES.load(Relaxed)));
        }
    };
    let style = ProgressStyle::with_template(template).expect("the template is ours");
    let style = style.with_key("waiting", waiting).with_key("fetched", fetched);
    ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
}
