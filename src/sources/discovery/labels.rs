//! Unique label values from display names.

use std::collections::HashSet;

use uuid::Uuid;

use crate::model::{AGGREGATED_LABEL, NO_PIPELINE_LABEL};

pub struct LabelRequest<'a> {
    pub id: Uuid,
    pub name: &'a str,
    pub previous_label: Option<&'a str>,
}

/// One label for each of `requests`. Among names that differ only in case, the one whose previous
/// label is its name keeps it, or else the first gets it. The others get a prefix of their ID too.
pub fn assign_unique_labels(requests: &[LabelRequest]) -> Vec<String> {
    let mut used_labels: HashSet<String> =
        [AGGREGATED_LABEL, NO_PIPELINE_LABEL].map(str::to_owned).into();
    let mut ordered_requests: Vec<_> = requests.iter().enumerate().collect();
    ordered_requests.sort_by_key(|(_, request)| request.previous_label != Some(request.name));
    let mut labels = vec![String::new(); requests.len()];
    for (index, LabelRequest { id, name, .. }) in ordered_requests {
        let candidates = [(*name).to_owned(), format!("{name} ({:08x})", id.as_fields().0)];
        let unused_label =
            candidates.into_iter().find(|label| used_labels.insert(label.to_lowercase()));
        labels[index] = unused_label.unwrap_or_else(|| format!("{name} ({id})"));
    }
    labels
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_request<'a>(
        id: u32,
        name: &'a str,
        previous_label: Option<&'a str>,
    ) -> LabelRequest<'a> {
        LabelRequest { id: Uuid::from_fields(id, 0, 0, &[0; 8]), name, previous_label }
    }

    #[test]
    fn duplicate_and_reserved_names_get_id_suffix() {
        let requests = [
            build_request(1, "Load", None),
            build_request(0xab, "load", None),
            build_request(3, "(other)", None),
        ];
        let expected = ["Load", "load (000000ab)", "(other) (00000003)"];
        assert_eq!(assign_unique_labels(&requests), expected);
    }

    #[test]
    fn rename_does_not_change_label_of_other_item() {
        let requests =
            [build_request(1, "LOAD", Some("old")), build_request(2, "load", Some("load"))];
        assert_eq!(assign_unique_labels(&requests), ["LOAD (00000001)", "load"]);
    }
}
