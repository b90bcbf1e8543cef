//! Fill, and the views `@nan`, `@valid` and `@unix`.

use crate::cdf::DataType::{self, Double, Epoch, Epoch16, Int2, Int8, Real4, Tt2000, Uint1};
use crate::dataset::Mask;
use crate::dataset::sample::{
    Sample, TT2000_2019, UNIX_2019, dataset, numbers, read, times, variable, zeros,
};
use crate::time::NAT;

/// Which of a variable's values `@nan` masks.
fn is_fill(sample: Sample) -> Vec<bool> {
    numbers(&dataset([sample]).masked(Mask::Fill), "v").iter().map(Option::is_none).collect()
}

fn valid(sample: Sample) -> Vec<Option<f64>> {
    numbers(&dataset([sample]).masked(Mask::Invalid), "v")
}

#[test]
fn a_single_precision_fillval_on_a_double_means_its_widened_value_and_its_decimal() {
    let values = variable("v", Double, &[-999.9, f64::from(-999.9f32), -999.90001]);
    assert_eq!(is_fill(values.numbers("FILLVAL", Real4, &[-999.9f32])), [true, true, false]);
}

#[test]
fn fillval_is_converted_from_doubles_integers_and_text() {
    let values = || variable("v", Real4, &[-999.9f32, -999.0]);
    assert_eq!(is_fill(values().numbers("FILLVAL", Double, &[-999.9])), [true, false]);
    assert_eq!(is_fill(values().numbers("FILLVAL", Int2, &[-999i16])), [false, true]);
    assert_eq!(is_fill(values().text("FILLVAL", " -999.9")), [true, false]);
}

#[test]
fn a_fillval_that_overflows_or_underflows_the_type_masks_nothing() {
    for fill in [1e300, 1e-300] {
        let values = variable("v", Real4, &[f32::INFINITY, 0.0]);
        assert_eq!(is_fill(values.numbers("FILLVAL", Double, &[fill])), [false; 2]);
    }
}

#[test]
fn the_standard_fill_needs_no_declaration() {
    assert_eq!(is_fill(variable("v", Real4, &[-1e31f32, -1e30])), [true, false]);
    let doubles = variable("v", Double, &[-1e31, f64::from(-1e31f32), -1e30]);
    assert_eq!(is_fill(doubles.numbers("FILLVAL", Double, &[0.0])), [true, true, false]);
}

#[test]
fn a_time_equal_to_a_fillval_of_any_time_type_is_nat_only_in_views() {
    let epoch = (UNIX_2019 + 62_167_219_200) as f64;
    let fills = [
        times("v", 0..2).numbers("FILLVAL", Tt2000, &[TT2000_2019]),
        times("v", 0..2).numbers("FILLVAL", Int8, &[TT2000_2019]),
        times("v", 0..2).numbers("FILLVAL", Epoch, &[epoch * 1e3]),
        times("v", 0..2).text("FILLVAL", "2019-01-01T00:00:00"),
        variable("v", Epoch16, &[epoch, 0.0, epoch + 1.0, 0.0]).numbers(
            "FILLVAL",
            Epoch16,
            &[epoch, 0.0],
        ),
    ];
    let [first, second] = [UNIX_2019, UNIX_2019 + 1].map(|seconds| seconds * 1_000_000_000);
    for sample in fills {
        let own = dataset([sample]);
        assert_eq!(read::<i64>(&own.variable(0).stored_times()), [first, second]);
        assert_eq!(read::<i64>(&own.variable(0).times()), [NAT, second]);
        assert_eq!(read::<i64>(&own.masked(Mask::Fill).variable(0).stored_times()), [NAT, second]);
    }
}

#[test]
fn supplied_records_are_fillval_or_else_nan_or_a_declared_standard_value() {
    let on_epoch = |sample: Sample| sample.text("DEPEND_0", "Epoch");
    let own = dataset([
        times("Epoch", 0..2),
        on_epoch(zeros("bare", &[1])),
        on_epoch(zeros("declared", &[1])).numbers("FILLVAL", Double, &[-9.0]),
        on_epoch(variable("signed", Int2, &[1i16])),
        on_epoch(variable("unfit", Uint1, &[1u8])).numbers("FILLVAL", Double, &[-1e31]),
        on_epoch(variable("long", Int2, &[1i16, 2, 3])),
    ]);
    let view = own.fitted_to_axes();
    let last = ["bare", "declared", "signed", "unfit"].map(|name| numbers(&view, name)[1]);
    assert_eq!(last, [None, Some(-9.0), Some(i32::MIN.into()), Some(i16::MIN.into())]);
    assert_eq!(numbers(&view, "long"), [Some(1.0), Some(2.0)]);
    assert_eq!(view.named("long").unwrap().attribute("FILLVAL"), None);
    assert_eq!(view.schema.warnings.len(), 5);
    for name in ["bare", "declared", "signed", "unfit"] {
        assert_eq!(numbers(&view.masked(Mask::Invalid), name)[1], None, "{name}");
    }
}

#[test]
fn limits_apply_to_each_component_along_the_dimension_that_they_fit() {
    let limited = |limits: &[f32]| {
        let values = variable("v", Real4, &[5f32; 12]).dims(&[2, 3]);
        let masked = valid(values.numbers("VALIDMAX", Real4, limits));
        masked.iter().map(|value| if value.is_some() { 'o' } else { 'x' }).collect::<String>()
    };
    assert_eq!(limited(&[5.0]), "oooooooooooo");
    assert_eq!(limited(&[4.0, 5.0, 6.0]), "xooxooxooxoo");
    assert_eq!(limited(&[5.0, 4.0]), "oooxxxoooxxx");
    assert_eq!(limited(&[5.0, 5.0, 5.0, 5.0, 4.0, 5.0]), "ooooxoooooxo");
    assert_eq!(limited(&[4.0; 5]), "xxxxxxxxxxxx");
}

#[test]
fn a_read_from_the_middle_of_a_record_gets_its_own_components_limits() {
    let values = variable("v", Int2, &[5i16; 12]).dims(&[2, 3]);
    let view = dataset([values.numbers("VALIDMIN", Int2, &[0i16, 9])]).masked(Mask::Invalid);
    let content = view.variable(0).values.open().unwrap();
    let whole = content.to_vec(0..96).unwrap();
    for start in 0..96 {
        assert_eq!(content.to_vec(start..96).unwrap(), whole[start as usize..], "{start}");
    }
}

#[test]
fn limits_that_fit_nothing_are_a_warning_and_mask_nothing() {
    let misfit = zeros("v", &[1, 3]).numbers("VALIDMIN", Real4, &[1f32, 2.0]);
    let view = dataset([misfit.text("VALIDMAX", "high")]).masked(Mask::Invalid);
    assert_eq!(numbers(&view, "v"), [Some(0.0); 3]);
    let warnings = &view.schema.warnings;
    assert!(warnings[0].text.starts_with("VALIDMIN") && warnings[1].text.starts_with("VALIDMAX"));
}

#[test]
fn a_value_that_equals_a_limit_of_another_precision_is_valid() {
    let single = variable("v", Real4, &[0.1f32, 0.11]).numbers("VALIDMAX", Double, &[0.1]);
    assert_eq!(valid(single), [Some(0.1f32.into()), None]);
    let double = variable("v", Double, &[0.1, 0.09]).numbers("VALIDMIN", Real4, &[0.1f32]);
    assert_eq!(valid(double), [Some(0.1), None]);
}

#[test]
fn integers_are_compared_exactly_and_become_doubles_only_with_an_attribute() {
    let big = 1i64 << 60;
    let limited = variable("v", Int8, &[big, big + 1]).numbers("VALIDMAX", Int8, &[big]);
    assert_eq!(valid(limited), [Some(big as f64), None]);
    let halves = variable("v", Int2, &[0i16, 1]).numbers("VALIDMIN", Double, &[0.5]);
    assert_eq!(valid(halves), [None, Some(1.0)]);
    let filled = variable("filled", Int2, &[1i16]).numbers("FILLVAL", Int2, &[-1i16]);
    let own = dataset([filled, variable("bare", Int2, &[1i16])]);
    let types =
        |view: crate::dataset::Dataset| view.variables().map(|v| v.ty).collect::<Vec<DataType>>();
    assert_eq!(types(own.masked(Mask::Invalid)), [Double, Int2]);
    assert_eq!(types(own.masked(Mask::Fill)), [Int2, Int2]);
}

#[test]
fn limits_never_apply_to_times_or_to_an_axis_in_seconds() {
    let own = dataset([
        times("Epoch", 5..6).numbers("VALIDMAX", Tt2000, &[TT2000_2019]),
        variable("seconds", Double, &[2e9]).numbers("VALIDMAX", Double, &[1e9]),
        zeros("B", &[1]).text("DEPEND_TIME", "seconds"),
    ]);
    for name in ["Epoch", "seconds"] {
        assert_eq!(numbers(&own.masked(Mask::Invalid), name), numbers(&own, name));
    }
}

#[test]
fn unix_has_seconds_with_nan_for_no_time_and_keeps_the_exact_times() {
    let stored = [TT2000_2019 + 250_000_001, i64::MIN, TT2000_2019];
    let epoch = variable("Epoch", Tt2000, &stored).numbers("FILLVAL", Tt2000, &[TT2000_2019]);
    let view = dataset([epoch.numbers("VALIDMIN", Tt2000, &[TT2000_2019])]).with_unix_times();
    assert_eq!(numbers(&view, "Epoch"), [Some(UNIX_2019 as f64 + 0.25), None, None]);
    let epoch = view.variable(0);
    assert_eq!(epoch.attribute("VALIDMIN").unwrap().bytes[..], (UNIX_2019 as f64).to_le_bytes());
    assert_eq!(read::<i64>(&epoch.times()), [UNIX_2019 * 1_000_000_000 + 250_000_001, NAT, NAT]);
}
