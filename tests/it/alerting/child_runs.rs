//! `require: no_failed_activities` on a pipeline with child runs: an unread child has not passed.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Access, Monitoring, Pipeline, PipelineRef, Schedule, Step, Tenant, Workspace,
};

use super::end_to_end::{collect_state_changes, scrape_state};
use super::fixture::parse_time;
use test_support::fault_injection::{Fault, FaultInjector, FaultRule};
use test_support::{HarnessBuilder, TestHarness};

pub(super) const STRICT_DEADLINE: &str = "deadlines: [{workspace: Finance, pipeline: load, \
     by: '06:00', timezone: UTC, require: no_failed_activities}]";

/// A tenant whose `Finance/load` runs `build_steps` once, at 05:00 on the 20th.
fn build_tenant(build_steps: impl FnOnce(&mut Tenant) -> Vec<Step>) -> Tenant {
    let mut tenant = Tenant::new(4, parse_time("04:00"));
    let [finance_workspace, _] = ["Finance", "Sales"]
        .map(|name| tenant.add_workspace(Workspace::new(name).monitoring(Monitoring::None)));
    let steps = build_steps(&mut tenant);
    tenant.add_pipeline(
        finance_workspace,
        Pipeline::new("load", steps).schedule(Schedule::new_daily(&["05:00"])),
    );
    tenant
}

fn add_child(tenant: &mut Tenant, workspace: &str, name: &str, step: Step) -> PipelineRef {
    tenant.add_pipeline(tenant.find_workspace(workspace).unwrap(), Pipeline::new(name, vec![step]))
}

async fn start_harness(tenant: Tenant) -> (TestHarness, FaultInjector) {
    let builder =
        HarnessBuilder::new(tenant, parse_time("04:55"), STRICT_DEADLINE).without_rate_limits();
    let (mut harness, fault_injector) = builder.start_with_fault_injector().await;
    harness.run_until(parse_time("05:00")).await;
    (harness, fault_injector)
}

fn build_step(should_fail: bool) -> Step {
    let step = Step::new_sql("Merge", 5.0);
    if should_fail { step.with_failure() } else { step }
}

#[tokio::test]
async fn state_waits_for_delayed_child_run() {
    for (should_fail, expected) in [(true, "failed"), (false, "met")] {
        let tenant = build_tenant(|tenant| {
            vec![Step::new_invoke_pipeline(
                "Invoke",
                add_child(tenant, "Sales", "child", build_step(should_fail)),
            )]
        });
        let child = tenant.list_runs(parse_time("05:00")..parse_time("06:00")).pop().unwrap();
        let (mut harness, fault_injector) = start_harness(tenant).await;
        let required_substrings = vec![child.pipeline.workspace.id.to_string()];
        fault_injector.set_rule(Some(FaultRule {
            fault: Fault::NotFound,
            required_substrings,
            probability: 1.0,
        }));
        assert_eq!(collect_state_changes(&mut harness, "05:04").await.0, ["waiting", "running"]);
        fault_injector.set_rule(None);
        harness.run_until(parse_time("05:12")).await;
        assert_eq!(scrape_state(&mut harness).await, expected);
    }
}

#[tokio::test]
async fn activity_check_covers_150_children_and_six_levels() {
    let build_wide_tree = |tenant: &mut Tenant, last_step| {
        let slow_child = add_child(tenant, "Finance", "slow", Step::new_sql("Merge", 60.0));
        let fast_child = add_child(tenant, "Finance", "fast", last_step);
        let body = vec![Step::new_execute_pipeline("Execute", slow_child)];
        vec![
            Step::new_for_each("Tables", 149, 50, body),
            Step::new_execute_pipeline("Execute", fast_child),
        ]
    };
    let build_deep_tree = |tenant: &mut Tenant, last_step| {
        let levels = (0..6).map(|level| format!("level_{level}"));
        vec![levels.fold(last_step, |step, name| {
            Step::new_execute_pipeline("Execute", add_child(tenant, "Finance", &name, step))
        })]
    };
    for build_steps in [build_wide_tree, build_deep_tree] {
        for (should_fail, expected) in [(true, "failed"), (false, "met")] {
            let tenant = build_tenant(|tenant| build_steps(tenant, build_step(should_fail)));
            let (mut harness, _) = start_harness(tenant).await;
            let (states, _) = collect_state_changes(&mut harness, "05:20").await;
            assert_eq!(states.last().unwrap(), expected);
            assert_eq!(states.contains(&"met".to_owned()), !should_fail, "{states:?}");
        }
    }
}

#[tokio::test]
async fn forbidden_child_is_unknown_until_role_is_granted() {
    let tenant = build_tenant(|tenant| {
        vec![Step::new_invoke_pipeline(
            "Invoke",
            add_child(tenant, "Sales", "child", build_step(false)),
        )]
    });
    let sales_workspace = tenant.find_workspace("Sales").unwrap();
    let (mut harness, _) = start_harness(tenant).await;
    harness.simulator.update_tenant(|tenant| tenant.set_access(sales_workspace, Access::Forbidden));
    assert_eq!(
        collect_state_changes(&mut harness, "05:40").await.0,
        ["waiting", "running", "unknown"]
    );
    let health_json = serde_json::to_string(&*harness.exporter.state.health()).unwrap();
    assert!(health_json.contains(&format!("in workspace {}", sales_workspace.id)), "{health_json}");

    harness.simulator.update_tenant(|tenant| tenant.set_access(sales_workspace, Access::Open));
    harness.run_for(Seconds::from_minutes(5)).await;
    assert_eq!(scrape_state(&mut harness).await, "met");
    harness.restart_after(Seconds::from_minutes(1));
    assert_eq!(scrape_state(&mut harness).await, "met", "the result is stored");
}

#[tokio::test]
async fn spark_outage_does_not_delay_activity_check() {
    let tenant = build_tenant(|_| vec![Step::new_notebook("Shape", 60.0)]);
    let (mut harness, fault_injector) = start_harness(tenant).await;
    let required_substrings = vec!["livySessions".to_owned()];
    fault_injector.set_rule(Some(FaultRule {
        fault: Fault::CapacityOverloaded,
        required_substrings,
        probability: 1.0,
    }));
    assert_eq!(collect_state_changes(&mut harness, "05:15").await.0, ["waiting", "running", "met"]);
}
