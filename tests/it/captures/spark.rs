//! Livy sessions and the History Server.

use fabric_latency_exporter::analysis::breakdown::compute_spark_phases;
use fabric_latency_exporter::fabric::run_detail::{self, SessionDepth};
use fabric_latency_exporter::model::{
    CoreUsage, Seconds, Session, SessionOrigin, SparkItemKind, SparkJob, SparkPhase,
};
use serde_json::json;

use super::captures;
use test_support::mock::{
    MockServer, WORKSPACE, build_activity, build_id, build_page, merge_fields, parse_timestamp,
    respond_error, respond_ok, to_optional_seconds,
};

async fn fetch_session_list(text: &str) -> Vec<Session> {
    let sessions = MockServer::start_with_body(text)
        .await
        .create_client()
        .list_sessions(WORKSPACE)
        .await
        .unwrap();
    assert_eq!(sessions.unreadable_count, 0);
    sessions.items
}

fn build_application_json(start: &str, end: &str) -> String {
    json!({"attempts": [{"startTime": start, "endTime": end, "completed": true}]}).to_string()
}

/// Fetches a notebook session that started at `start`. `history` maps path suffixes to Spark
/// History Server response bodies.
async fn fetch_session(start: &str, history: &[(&'static str, &str)]) -> Session {
    let session = json!({"livyId": build_id(9), "state": "Succeeded", "startDateTime": start, "sparkApplicationId": "app"});
    let responses = Vec::from_iter(history.iter().map(|&(route, body)| (route, body.to_owned())));
    let mock = MockServer::start(move |request| {
        match responses.iter().find(|(route, _)| request.path().ends_with(route)) {
            Some((_, body)) => respond_ok(body),
            None if request.path().contains("/applications/") => respond_error(404, "NotFound"),
            None => respond_ok(&session),
        }
    })
    .await;
    let fields = json!({"input": {"notebookId": build_id(1)}, "output": {"result": {"sessionId": build_id(9)}}});
    let page = build_page([merge_fields(build_activity("a", "TridentNotebook", 0, 1), fields)]);
    let detail =
        fabric_latency_exporter::query::parse_saved_file(page.to_string().as_bytes()).unwrap();
    let request = run_detail::DetailRequest::from_detail(WORKSPACE, detail)
        .with_sessions(SessionDepth::Usage);
    let mut fetched_detail =
        run_detail::fetch_run_detail(&mock.create_client(), request).await.unwrap();
    assert_eq!(fetched_detail.session_error, None);
    fetched_detail.detail.sessions.remove(0)
}

/// Returns the `LivyToApp`, `Boot`, `Jobs`, `Gaps` and `Teardown` durations in seconds.
fn compute_phase_seconds(session: &Session) -> [Option<f64>; 5] {
    use SparkPhase::*;
    [LivyToApp, Boot, Jobs, Gaps, Teardown].map(|phase| {
        compute_spark_phases(session, jiff::Timestamp::MIN).get_duration(phase).map(Seconds::as_f64)
    })
}

captures! {
    "livy-sessions/example-workspace-list.json" => async fn workspace_session_list_parses_item_kinds(text) {
        let sessions = fetch_session_list(&text).await;
        let kinds = Vec::from_iter(sessions.iter().map(|session| session.item.unwrap().kind));
        assert_eq!(kinds, [SparkItemKind::Notebook, SparkItemKind::Lakehouse, SparkItemKind::SparkJob]);
        assert!(sessions.iter().all(|session| session.ended && session.queued == to_optional_seconds(1) && session.origin == SessionOrigin::Batch));
    }

    "livy-sessions/example-notebook-list.json" => async fn notebook_session_parses_ids_and_times(text) {
        let [session] = fetch_session_list(&text).await.try_into().unwrap();
        assert_eq!(session.id.to_string(), "9611f500-bf44-42e0-a0de-78dacb374398");
        assert_eq!(session.item.unwrap().id.to_string(), "8cee7699-2e81-4121-9a53-cc9025046193");
        assert_eq!(session.application_id.as_deref(), Some("application_1730933685452_0001"));
        let times = ["15:32:03", "15:34:11", "15:37:30"].map(|clock_time| Some(parse_timestamp(&format!("2025-01-31T{clock_time}Z"))));
        assert_eq!([session.submitted, session.start, session.end], times);
        assert_eq!(compute_spark_phases(&session, jiff::Timestamp::MIN).get_duration(SparkPhase::Queued), to_optional_seconds(1));
    }

    "spark-history/example-fabric-one-job.json" => async fn single_fabric_job_yields_all_phases(text) {
        let application = build_application_json("2025-03-19T07:33:00.000GMT", "2025-03-19T07:34:00.000GMT");
        let history = [("/app", &*application), ("/app/jobs", &format!("[{text}]"))];
        let session = fetch_session("2025-03-19T07:32:30Z", &history).await;
        assert_eq!(compute_phase_seconds(&session), [30.0, 40.386, 5.716, 0.0, 13.898].map(Some));
    }

    "spark-history/application-two-attempts.json" => async fn application_with_two_attempts_uses_latest(text) {
        let jobs = json!([{"submissionTime": "2015-03-17T23:12:00.242GMT", "completionTime": "2015-03-17T23:12:20.177GMT"}]);
        let history = [("/app", &*text), ("/app/2/jobs", &jobs.to_string())];
        let session = fetch_session("2015-03-17T23:11:00Z", &history).await;
        assert_eq!(session.application.as_ref().unwrap().attempts, 2);
        assert_eq!(compute_phase_seconds(&session), [50.242, 10.0, 19.935, 0.0, 5.0].map(Some));
    }

    "spark-history/application-still-running.json" => async fn running_attempt_with_placeholder_end_has_no_end_time(text) {
        let session = fetch_session("2018-05-28T16:01:00Z", &[("/app", &text)]).await;
        assert_eq!(session.application.as_ref().unwrap().end, None);
        assert_eq!(compute_phase_seconds(&session), [Some(23.887), None, None, None, None]);
    }

    "spark-history/jobs-without-times.json" => async fn jobs_without_times_yield_no_phases(text) {
        let application = build_application_json("2015-02-03T16:43:00.000GMT", "2015-02-03T16:44:00.000GMT");
        let session = fetch_session("2015-02-03T16:42:50Z", &[("/app", &application), ("/app/jobs", &text)]).await;
        assert_eq!(session.application.clone().unwrap().jobs, Some(vec![SparkJob { start: None, end: None }; 3]));
        assert_eq!(compute_phase_seconds(&session), [Some(10.0), None, None, None, None]);
    }

    "spark-history/jobs-running.json" => async fn incomplete_job_ends_at_application_end(text) {
        let application = build_application_json("2019-11-29T06:06:00.000GMT", "2019-11-29T06:07:00.000GMT");
        let session = fetch_session("2019-11-29T06:05:50Z", &[("/app", &application), ("/app/jobs", &text)]).await;
        assert_eq!(compute_phase_seconds(&session), [10.0, 54.386, 5.614, 0.0, 0.0].map(Some));
    }

    "evidence/example-resource-usage.json" => async fn resource_usage_parses_duration_idle_time_and_efficiency(text) {
        let application = build_application_json("2025-04-29T05:57:00.000GMT", "2025-04-29T05:59:12.000GMT");
        let history = [("/app", &*application), ("/app/jobs", "[]"), ("/app/resourceUsage", &text)];
        let CoreUsage { duration, idle, efficiency } = fetch_session("2025-04-29T05:56:00Z", &history).await.usage.unwrap();
        assert_eq!((duration.as_f64(), idle.as_f64()), (131.903, 120.869));
        assert!((efficiency - 0.080_704_191_7).abs() < 1e-9);
    }
}
