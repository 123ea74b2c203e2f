# `install` fills in each ${NAME}. controller-runtime derives the paths from the group, the version and the kind.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: website-operator}
webhooks:
- name: default.websites.example.com
  rules: [{apiGroups: [example.com], apiVersions: [v1], resources: [websites], operations: [CREATE]}]
  clientConfig:
    service: {namespace: websites, name: operator, port: 9443, path: /mutate-example-com-v1-website}
    caBundle: "${CERTIFICATE}"
  admissionReviewVersions: [v1]
  sideEffects: None
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: website-operator}
webhooks:
- name: validate.websites.example.com
  rules: [{apiGroups: [example.com], apiVersions: [v1], resources: [websites], operations: [CREATE]}]
  clientConfig:
    service: {namespace: websites, name: operator, port: 9443, path: /validate-example-com-v1-website}
    caBundle: "${CERTIFICATE}"
  admissionReviewVersions: [v1]
  sideEffects: None
