//! Parses the `RUN` argument.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::query::RunTarget;

/// Accepts a run ID, a Fabric portal URL, a pipeline name, or `workspace/pipeline`.
pub(super) fn parse_target(text: &str) -> RunTarget {
    let text = text.trim();
    if let Ok(run) = text.parse() {
        return RunTarget { run: Some(run), ..RunTarget::default() };
    }
    if let Some(url) = Url::parse(text).ok().filter(Url::has_host) {
        return parse_portal_url(&url);
    }
    let (workspace, pipeline) = text
        .rsplit_once('/')
        .map_or((None, text), |(workspace, pipeline)| (Some(workspace), pipeline));
    RunTarget { workspace: workspace.map(Into::into), pipeline: Some(pipeline.into()), run: None }
}

/// The portal has several routes of the form `…/workspaces/{id}/pipelines/{id or name}/{run}`.
fn parse_portal_url(url: &Url) -> RunTarget {
    let decode_segment = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
    let path: Vec<String> = url.path_segments().into_iter().flatten().map(decode_segment).collect();
    let get_segments_after = |keywords: &[&str]| {
        let is_keyword =
            |segment: &String| keywords.iter().any(|keyword| segment.eq_ignore_ascii_case(keyword));
        path.iter().position(is_keyword).and_then(|index| path.get(index + 1..)).unwrap_or_default()
    };
    let item_segments = get_segments_after(&["pipelines", "items"]);
    let run_in_path = get_segments_after(&["pipelineruns"])
        .iter()
        .chain(item_segments.iter().skip(1))
        .find_map(|id| id.parse().ok());
    let find_run_in_query = || {
        let mut pairs = url.query_pairs();
        pairs.find(|(name, _)| name.to_lowercase().ends_with("runid"))?.1.parse().ok()
    };
    RunTarget {
        workspace: get_segments_after(&["workspaces", "groups"]).first().cloned(),
        pipeline: item_segments.first().filter(|name| !name.is_empty()).cloned(),
        run: run_in_path.or_else(find_run_in_query),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORKSPACE: &str = "11111111-1111-4111-8111-111111111111";
    const RUN: &str = "33333333-3333-4333-8333-333333333333";

    fn build_target(
        workspace: Option<&str>,
        pipeline: Option<&str>,
        run: Option<&str>,
    ) -> RunTarget {
        let run = run.map(|run| run.parse().unwrap());
        RunTarget { workspace: workspace.map(Into::into), pipeline: pipeline.map(Into::into), run }
    }

    #[test]
    fn parse_target_accepts_ids_names_and_portal_urls() {
        let portal = "https://app.fabric.microsoft.com";
        for (text, expected) in [
            (format!(" {} ", RUN.to_uppercase()), build_target(None, None, Some(RUN))),
            ("daily: load".into(), build_target(None, Some("daily: load"), None)),
            ("Finance/daily_load".into(), build_target(Some("Finance"), Some("daily_load"), None)),
            (
                format!(
                    "{portal}/workloads/data-pipeline/monitoring/workspaces/{WORKSPACE}/pipelines/daily%20load/{RUN}?experience=x"
                ),
                build_target(Some(WORKSPACE), Some("daily load"), Some(RUN)),
            ),
            (
                format!("{portal}/groups/{WORKSPACE}/pipelines/p"),
                build_target(Some(WORKSPACE), Some("p"), None),
            ),
            (
                format!("{portal}/groups/{WORKSPACE}/pipelines/p?runId={RUN}"),
                build_target(Some(WORKSPACE), Some("p"), Some(RUN)),
            ),
            (format!("{portal}/home"), RunTarget::default()),
        ] {
            assert_eq!(parse_target(&text), expected, "{text}");
        }
    }
}
