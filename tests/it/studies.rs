//! The accuracy studies in `xtask` meet their targets.

use xtask::study::{Study, run_small_sample};

#[test]
fn small_sample_is_within_sampling_error_of_targets() {
    assert_eq!(run_small_sample(), [""; 0]);
}

#[test]
#[ignore = "slow: .ci/run runs it"]
fn detector_meets_its_targets() {
    assert_eq!(Study::Detector.run(), [""; 0]);
}

#[test]
#[ignore = "slow: .ci/run runs it"]
fn predictor_meets_its_targets() {
    assert_eq!(Study::Predictor.run(), [""; 0]);
}

#[test]
#[ignore = "slow: .ci/run runs it"]
fn p95_rule_meets_its_targets() {
    assert_eq!(Study::P95Rule.run(), [""; 0]);
}
