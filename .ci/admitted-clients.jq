# Reads a NetworkPolicy's spec, and prints the names of the sample clients that it admits.
# The policy is in the namespace "fabric".

def clients: [
  {name: "same-namespace", namespace: "fabric", labels: {}},
  {name: "prometheus", namespace: "monitoring", labels: {"app.kubernetes.io/name": "prometheus"}},
  {name: "prometheus-agent", namespace: "agents", labels: {"app.kubernetes.io/name": "prometheus-agent"}},
  {name: "ama-metrics", namespace: "kube-system", labels: {rsName: "ama-metrics"}},
  {name: "ama-metrics-elsewhere", namespace: "shop", labels: {rsName: "ama-metrics"}},
  {name: "coredns", namespace: "kube-system", labels: {"k8s-app": "kube-dns"}},
  {name: "ingress", namespace: "ingress", labels: {}},
  {name: "application", namespace: "shop", labels: {"app.kubernetes.io/name": "shop"}}
];

def matches_labels($labels):
  all(.matchLabels // {} | to_entries[]; $labels[.key] == .value)
  and all(.matchExpressions // [] | .[]; .operator == "In" and (.key as $key | any(.values[]; . == $labels[$key])));

def matches_client($client):
  (.namespaceSelector // {matchLabels: {"kubernetes.io/metadata.name": "fabric"}}
    | matches_labels({"kubernetes.io/metadata.name": $client.namespace}))
  and (.podSelector // {} | matches_labels($client.labels));

# A rule without peers admits every client.
def admits_client($client): (.from | length) == 0 or any(.from[]; matches_client($client));

[clients[] as $client | select(any(.ingress[]; admits_client($client))) | $client.name] | join(" ")
