//! Selection of monitoring database candidates by name.
//!
//! The legacy database is `Monitoring KQL database`. A Monitoring item's database is
//! `<workspace>_<item>_Database`.

use itertools::Itertools;

use super::SearchRequest;
use crate::fabric::{Database, KqlDatabase};
use crate::model::WorkspaceId;

const LEGACY_NAME: &str = "Monitoring KQL database";
/// Up to this many of a workspace's databases are probed in case they carry its former name. A
/// workspace with more hosts other workspaces' databases.
const MAX_RENAMED_CANDIDATE_COUNT: usize = 4;

/// A database that may contain a workspace's rows.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub database: Database,
    /// Whether the database is in the requested workspace and has "monitor" in its name.
    pub(super) is_default: bool,
}

/// How a database's name matches the workspace, best match first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NameMatch {
    MonitoringItem,
    Legacy,
    AnyItem,
    /// A Monitoring item's name format, with another workspace name.
    Renamed,
}

/// Returns the candidates among the `databases` of the workspace `host`, best match first.
pub fn list_candidates(
    request: &SearchRequest<'_>,
    host: WorkspaceId,
    databases: &[KqlDatabase],
) -> Vec<Candidate> {
    let is_own_workspace = host == request.workspace;
    let match_name = |KqlDatabase { id, name, .. }: &KqlDatabase| {
        Some(match parse_item_name(request.workspace_name, name) {
            Some(item) if item.to_lowercase().contains("monitor") => NameMatch::MonitoringItem,
            _ if is_own_workspace && strip_name_prefix(name, LEGACY_NAME) == Some("") => {
                NameMatch::Legacy
            }
            Some(_) => NameMatch::AnyItem,
            None if request.previous_id == Some(&id.to_string()) => NameMatch::AnyItem,
            None if is_own_workspace && has_item_name_format(name) => NameMatch::Renamed,
            None => return None,
        })
    };
    let mut matches = (databases.iter())
        .filter_map(|database| Some((match_name(database)?, database)))
        // `Sales` also matches the database of `Sales EU`, whose name is longer.
        .sorted_by_key(|&(name_match, database)| (name_match, database.name.len(), database.id))
        .collect_vec();
    let named_count = matches.partition_point(|&(name_match, _)| name_match < NameMatch::Renamed);
    if matches.len() - named_count > MAX_RENAMED_CANDIDATE_COUNT {
        matches.truncate(named_count);
    }
    let to_candidate = |(name_match, database): (NameMatch, &KqlDatabase)| Candidate {
        database: database.into(),
        is_default: is_own_workspace && name_match < NameMatch::AnyItem,
    };
    matches.into_iter().map(to_candidate).collect()
}

/// Whether `database` is `<workspace>_<item>_Database` for some workspace and item.
fn has_item_name_format(database: &str) -> bool {
    let (workspace, _) = database.split_once('_').unzip();
    workspace.is_some_and(|workspace| parse_item_name(workspace, database).is_some())
}

/// Returns the `<item>` of `<workspace>_<item>_Database`.
fn parse_item_name<'a>(workspace: &str, database: &'a str) -> Option<&'a str> {
    let remainder = strip_name_prefix(strip_name_prefix(database, workspace)?, "_")?;
    let item_length = remainder.len().checked_sub("_Database".len())?;
    let (item, suffix) = remainder.split_at_checked(item_length)?;
    strip_name_prefix(suffix, "_Database").map(|_| item).filter(|item| !item.is_empty())
}

/// Returns `name` without `prefix`, ignoring case. Fabric writes `_` for any disallowed character.
fn strip_name_prefix<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    let mut remainder = name.chars();
    let is_match = |expected: char, actual: char| {
        expected.to_lowercase().eq(actual.to_lowercase())
            || !(expected.is_ascii_alphanumeric() || actual.is_alphanumeric())
    };
    prefix
        .chars()
        .all(|expected| remainder.next().is_some_and(|actual| is_match(expected, actual)))
        .then_some(remainder.as_str())
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::model::ItemId;

    /// Returns the candidates among `own_names`, the workspace's database names, and `other_names`,
    /// those of another workspace.
    fn list_candidate_names<'a>(
        workspace: &str,
        own_names: &[&'a str],
        other_names: &[&'a str],
    ) -> Vec<&'a str> {
        let names = [own_names, other_names].concat();
        let uri: url::Url = "https://kusto.example".parse().unwrap();
        let databases: Vec<_> = (0..)
            .zip(&names)
            .map(|(index, &name)| KqlDatabase {
                id: ItemId(Uuid::from_u128(index)),
                name: name.into(),
                uri: uri.clone(),
            })
            .collect();
        let (own_databases, other_databases) = databases.split_at(own_names.len());
        let [own_id, other_id] = [1, 2].map(|id| WorkspaceId(Uuid::from_u128(id)));
        let request = SearchRequest::new(own_id, workspace);
        [
            list_candidates(&request, own_id, own_databases),
            list_candidates(&request, other_id, other_databases),
        ]
        .concat()
        .iter()
        .map(|candidate| candidate.database.name.parse::<Uuid>().unwrap().as_u128())
        .map(|index| names[index as usize])
        .collect()
    }

    #[test]
    fn monitoring_item_database_ranks_before_legacy_database() {
        let own_names = ["Telemetry", "Monitoring KQL Database", "R_D__EU__Monitoring_Database"];
        assert_eq!(list_candidate_names("R&D (EU)", &own_names, &[]), [own_names[2], own_names[1]]);
    }

    #[test]
    fn legacy_database_of_another_workspace_is_not_a_candidate() {
        let other_names = [
            "Monitoring KQL database",
            "Sales_EU_Monitoring_Database",
            "Sales_Monitoring_Database",
        ];
        assert_eq!(
            list_candidate_names("Sales", &[], &other_names),
            [other_names[2], other_names[1]]
        );
    }

    #[test]
    fn user_database_with_matching_name_format_ranks_last() {
        let own_names = ["Sales_Raw_Database", "Monitoring KQL database"];
        assert_eq!(list_candidate_names("Sales", &own_names, &[]), [own_names[1], own_names[0]]);
    }

    #[test]
    fn accented_letter_matches_itself_or_an_underscore() {
        let other_names = ["Z_rich_Ops_Database", "ZÜRICH_Ops_Database", "Zurich_Ops_Database"];
        assert_eq!(list_candidate_names("Zürich", &[], &other_names), other_names[..2]);
    }

    #[test]
    fn former_workspace_name_is_a_candidate_unless_workspace_hosts_many_databases() {
        let own_names = ["A_Ops_Database", "B_Ops_Database", "C_Ops_Database", "D_Ops_Database"];
        assert_eq!(list_candidate_names("Sales", &own_names, &["E_Ops_Database"]), own_names);
        let excess_names = [&own_names[..], &["E_Ops_Database"]].concat();
        assert_eq!(list_candidate_names("Sales", &excess_names, &[]).len(), 0);
    }
}
