metadata description = 'The rules in deploy/prometheus, as Azure Managed Prometheus rule groups.'

@description('The resource id of the Azure Monitor workspace that stores the metrics.')
param azureMonitorWorkspaceId string

@description('The region of that workspace.')
param location string = resourceGroup().location

@description('Action groups for critical alerts, which should page the on-call engineer.')
param pageActionGroupIds string[] = []

@description('Action groups for warnings. Info alerts send no notification.')
param ticketActionGroupIds string[] = []

var groups = concat(
  loadYamlContent('../prometheus/deadlines.yml').groups,
  loadYamlContent('../prometheus/exporter.yml').groups,
  loadYamlContent('../prometheus/percentiles.yml').groups,
  loadYamlContent('../prometheus/regressions.yml').groups
)

var severities = {
  critical: { level: 1, actionGroupIds: pageActionGroupIds }
  warning: { level: 3, actionGroupIds: ticketActionGroupIds }
  info: { level: 4, actionGroupIds: [] }
}

// Every duration in the rules has one unit, minutes or hours: 15m becomes PT15M.
func isoDuration(duration string) string => 'PT${toUpper(duration)}'

resource ruleGroups 'Microsoft.AlertsManagement/prometheusRuleGroups@2023-03-01' = [
  for group in groups: {
    name: group.name
    location: location
    properties: {
      scopes: [azureMonitorWorkspaceId]
      enabled: true
      interval: isoDuration(group.interval)
      rules: [
        // One object for both kinds of rule, because Bicep does not type-check properties inside a conditional.
        for rule in group.rules: {
          record: rule.?record
          alert: rule.?alert
          expression: rule.expr
          for: contains(rule, 'for') ? isoDuration(rule.for) : null
          labels: rule.?labels
          annotations: rule.?annotations
          severity: contains(rule, 'alert') ? severities[rule.labels.severity].level : null
          actions: contains(rule, 'alert')
            ? map(severities[rule.labels.severity].actionGroupIds, id => { actionGroupId: id })
            : null
          resolveConfiguration: contains(rule, 'alert') ? { autoResolved: true, timeToResolve: 'PT1M' } : null
          enabled: true
        }
      ]
    }
  }
]
