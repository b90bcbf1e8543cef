//! Names as missions give them.

use super::*;
use crate::time::iso;

fn parse(file: &str) -> FileName {
    FileName::parse(file.as_ref()).unwrap_or_else(|| panic!("{file} has no date"))
}

fn numbers(text: &str) -> Vec<u64> {
    text.split_terminator('.').map(|number| number.parse().unwrap()).collect()
}

/// A name, and its dataset, start, version, counters and kind; `-` is none. The patterns are those
/// of the loaders in pyspedas, SPEDAS and pysatNASA, or of files that the missions have published.
const MISSIONS: &str = "
ac_h0_mfi_20230102_v07 ac_h0_mfi 2023-01-02 7 - -
wi_h0_mfi_20131105_v05 wi_h0_mfi 2013-11-05 5 - -
st5-094_1sec_mag_20060601_v1.0.2 st5-094_1sec_mag 2006-06-01 1.0.2 - -
dscovr_h1_fc_20181105_v09 dscovr_h1_fc 2018-11-05 9 - -
c1_cp_fgm_spin_20030817_v01 c1_cp_fgm_spin 2003-08-17 1 - -
c1_waveform_wbd_200202080940_v01 c1_waveform_wbd 2002-02-08T09:40 1 - -
c1_waveform_wbd_200202080940_v01_subset c1_waveform_wbd 2002-02-08T09:40 1 - subset
C1_CP_FGM__20190301_000000_20190305_000000_V140306 c1_cp_fgm 2019-03-01 140306 0.20190305.0 -
mvn_euv_l3_minute_20160101_v14_r03 mvn_euv_l3_minute 2016-01-01 14.3 - -
mvn_mag_ql_2015d123pl_20150503_v01_r02 mvn_mag_ql_2015d123pl 2015-05-03 1.2 - -
erg_mepe_l2_omniflux_20170327_v01_02 erg_mepe_l2_omniflux 2017-03-27 1.2 - -
erg_pwe_wfc_l2_e_waveform_65khz_sgi_2017040112_v01_01 erg_pwe_wfc_l2_e_waveform_65khz_sgi 2017-04-01T12 1.1 - -
isee_induction_ath_2017040105_v01 isee_induction_ath 2017-04-01T05 1 - -
nipr_1sec_imag_syo_20060417_v02 nipr_1sec_imag_syo 2006-04-17 2 - -
psp_fld_l2_mag_RTN_4_Sa_per_Cyc_20200104_v01 psp_fld_l2_mag_rtn_4_sa_per_cyc 2020-01-04 1 - -
cnofs_cindi_ivm_500ms_20090101_v01 cnofs_cindi_ivm_500ms 2009-01-01 1 - -
timed_l2av207_saber_201901011234_v01 timed_l2av207_saber 2019-01-01T12:34 1 - -
timed_L1Cdisk_guvi_20060601005849_v01 timed_l1cdisk_guvi 2006-06-01T00:58:49 1 - -
rs_k0_ipei_20020101_v01 rs_k0_ipei 2002-01-01 1 - -
gps_roti15min_jpl_20130101_v01 gps_roti15min_jpl 2013-01-01 1 - -
de2_neutral8s_fpi_19830101_v01 de2_neutral8s_fpi 1983-01-01 1 - -
i1_av_ott_1983351130734_v01 i1_av_ott 1983-12-17T13:07:34 1 - -
im_k0_euv_20011231_v01 im_k0_euv 2001-12-31 1 - -
po_h9_pwi_1997010103_v01 po_h9_pwi 1997-01-01T03 1 - -
twins1_l1_imager_2010102701_v01 twins1_l1_imager 2010-10-27T01 1 - -
a1_k0_mpa_20050804_v02 a1_k0_mpa 2005-08-04 2 - -
ge_k0_cpi_19921231_v02 ge_k0_cpi 1992-12-31 2 - -
rbspa_rel04_ect-hope-PA-L3_20121201_v0.0.0 rbspa_rel04_ect-hope-pa-l3 2012-12-01 0.0.0 - -
solo_L2_epd-ept-asun-rates_20200603_V02 solo_l2_epd-ept-asun-rates 2020-06-03 2 - -
mms1_fgm_20151016130524_v4.18.1 mms1_fgm 2015-10-16T13:05:24 4.18.1 - -
thg_l1_asf_gako_2011010617_v01 thg_l1_asf_gako 2011-01-06T17 1 - -
hermes_l1_20160322T123031_v0.0.1 hermes_l1 2016-03-22T12:30:31 0.0.1 - -
hermes_l1_20160322_123031_v0.0.1 hermes_l1 2016-03-22 0.0.1 123031 -
imap_raw_20231212_20231213_v01-02 imap_raw 2023-12-12 1.2 - -
imap_ultra_l1c_90sensor-histogram_20250415-repoint00047_v003 imap_ultra_l1c_90sensor-histogram 2025-04-15 3 47 -
SW_OPER_EEFATMS_2F_20160101T000000_20160101T235959_0202 sw_oper_eefatms_2f 2016 202 - -
SW_OPER_MAGA_LR_1B_20190301T000000_20190301T235959_0505_MDR_MAG_LR sw_oper_maga_lr_1b 2019-03 505 - mdr_mag_lr
FGE_S0252_0002_2022-08-03 fge_s0252_0002 2022-08-03 - - -
";

/// The other forms that docs/merges.md names.
const FORMS: &str = "
omni_201903_v1 omni 2019-03 1 - -
omni_2019 omni 2019 - - -
cas_2004032_v1 cas 2004-02-01 1 - -
cas_2004032_17_v1 cas 2004-02-01 1 17 -
a_2019060T010203_v01 a 2019-03-01T01:02:03 1 - -
a_2019060_010203_v01 a 2019-03-01 1 10203 -
a_20190301-010203_v01 a 2019-03-01T01:02:03 1 - -
a_20190301_010203 a 2019-03-01 - 10203 -
a_201901012_v01 a 2019-01-10T12 1 - -
b_2019q4_v01 b 2019-10 1 - -
abk_20190301_pt1m_4 abk 2019-03 4 - pt1m
abk_20190301_000000_pt1s_1 abk 2019-03 1 0 pt1s
sc_20190301_1259_v01 sc 2019-03 1 1259 -
sc_20190301_1260_v01 sc 2019-03 1 1260 -
sc_20190301_orbit9_v01 sc 2019-03 1 9 -
sc_20190301_l2_v01 sc 2019-03 1 - l2
sc_20190301v02 sc 2019-03 2 - -
sc_20190301_v8.2.0r000 sc 2019-03 8.2.0.0 - -
sc_20190301_V01C sc 2019-03 1 - -
sc_20190301_v01(2) sc 2019-03 1 - -
sc_2019-03-01T12-20-00_v01 sc 2019-03-01T12:20 1 - -
sc_20190301122000500_v01 sc 2019-03-01T12:20:00.5 1 - -
20190301_v2 _ 2019-03 2 - -
20240510_wind_cleaned wind_cleaned 2024-05-10 - - -
";

#[test]
fn names_give_their_dataset_date_version_counters_and_kind() {
    for row in MISSIONS.lines().chain(FORMS.lines()).filter(|row| !row.is_empty()) {
        let fields: Vec<_> = row.split(' ').map(|field| field.trim_start_matches('-')).collect();
        let [file, dataset, start, version, counters, kind] = fields[..] else { panic!("{row}") };
        let name = parse(&format!("{file}.cdf"));
        assert_eq!((&*name.dataset, &*name.kind), (dataset, kind), "{file}");
        assert_eq!(
            i128::from(name.dates.unwrap().start),
            iso::parse(start).unwrap().time,
            "{file}"
        );
        assert_eq!(name.version.numbers, numbers(version), "{file}");
        assert_eq!(name.counters, numbers(counters), "{file}");
    }
}

#[test]
fn versions_compare_as_numbers_and_then_by_their_letters() {
    let rising = ["v1", "v01a", "v01b", "v01_r02", "v4.9.9", "v4.18.1", "v9", "v10"];
    let versions = rising.map(|version| parse(&format!("a_20190301_{version}.cdf")).version);
    assert!(versions.is_sorted_by(|lower, higher| lower < higher));
    assert_eq!(parse("a_20190301_v01 (7).cdf"), parse("A_20190301_V1.CDF.gz"));
}

#[test]
fn only_imap_and_themis_state_files_have_an_order_of_their_own() {
    let is_rising = |dataset: &str, tails: [&str; 2]| {
        let [low, high] = tails.map(|tail| parse(&format!("{dataset}_20260301{tail}.cdf")));
        low.version < high.version
    };
    assert!(is_rising("imap_mag_l2_norm", ["_v003", "_v001.0004"]));
    assert!(is_rising("imap_mag_l2_norm", ["_v001.0004", "_v002.0001"]));
    assert!(is_rising("sc", ["_v001.0004", "_v003"]));
    assert!(is_rising("thc_l1_state", ["_v03", ""]));
    assert!(is_rising("thc_l1_fgm", ["", "_v00"]));
}

#[test]
fn an_end_date_lasts_to_the_end_of_its_last_field() {
    let end = |file| iso::format(parse(file).dates.unwrap().end.unwrap());
    assert_eq!(end("a_20231212_20231212_v1.cdf"), "2023-12-13T00:00:00.000000000");
    assert_eq!(end("a_20160101T000000-20160101T115959.cdf"), "2016-01-01T12:00:00.000000000");
}

#[test]
fn a_master_has_no_dates_and_other_names_are_not_understood() {
    let master = parse("ac_h0_mfi_00000000_v02.cdf");
    assert_eq!((&*master.dataset, master.dates), ("ac_h0_mfi", None));
    assert_eq!(master.version.numbers, [2]);
    for file in ["test1.cdf", "a_20191301_v1.cdf", "a_2019_b.cdf", "a_20190301.txt", "é2019-0é.cdf"]
    {
        assert_eq!(FileName::parse(file.as_ref()), None, "{file}");
    }
}
