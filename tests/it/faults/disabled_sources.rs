//! `check` neither calls nor budgets a failing source that `sources` in the config disables.

use std::sync::Arc;

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Monitoring, Pipeline, Schedule, Simulator, Tenant, Workspace, shapes,
};
use itertools::Itertools;
use jiff::Timestamp;

use test_support::fault_injection::{Fault, FaultInjector, FaultRule};
use test_support::process::TestDirectory;

#[tokio::test]
async fn check_skips_disabled_sources() {
    let mut tenant = Tenant::new(1, Timestamp::now() - Seconds::from_hours(3));
    let finance = tenant.add_workspace(Workspace::new("Finance").monitoring(Monitoring::Item));
    let pipeline =
        Pipeline::new("load", shapes::build_short()).schedule(Schedule::new_interval(30));
    tenant.add_pipeline(finance, pipeline);
    let injector = FaultInjector::new(0);
    let simulator = Simulator::start_with_middleware(
        tenant,
        Arc::new(Timestamp::now),
        injector.build_middleware(),
    );
    let simulator = simulator.await.unwrap();
    simulator.set_token(TestDirectory::TOKEN);
    let required_substrings = vec!["livySessions".to_owned()];
    injector.set_rule(Some(FaultRule {
        fault: Fault::Forbidden,
        required_substrings,
        probability: 1.0,
    }));

    // The tenant has no Warehouse table, so a Warehouse query shows as `no table`.
    for (sources, should_list_sessions, expected_cells, expected_discovery_rate) in [
        ("warehouse: true", true, "FAILED no table", "4.0"),
        ("spark_sessions: false", false, "disabled no table", "3.0"),
        ("spark_sessions: false, warehouse: false", false, "disabled disabled", "3.0"),
    ] {
        let initial_count = injector.injected_count();
        let yaml = format!("poll: {{discovery: 1m}}\nsources: {{{sources}}}");
        let output = TestDirectory::new(simulator.url(), &yaml).run_command(&["check"]).await;
        let stdout = String::from_utf8(output.stdout).unwrap().split_whitespace().join(" ");
        assert_eq!(
            injector.injected_count() > initial_count,
            should_list_sessions,
            "{sources}: {stdout}"
        );
        assert_eq!(output.status.success(), !should_list_sessions, "{sources}: {stdout}");
        assert!(stdout.contains(expected_cells), "{sources}: {stdout}");
        assert!(stdout.contains(&format!("{expected_discovery_rate} for discovery")), "{stdout}");
    }
}
