apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: websites.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Website, plural: websites}
  versions:
  - name: v1
    served: true
    storage: true
    # Users write the spec and the operator writes the status, each with a right of its own.
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Host, type: string, jsonPath: .spec.host}
    - {name: Pods, type: integer, jsonPath: .status.readyReplicas}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          metadata:
            type: object
            properties:
              name: {type: string, maxLength: 63} # it becomes the value of a label
          spec:
            type: object
            # The schema is checked after the mutating webhook, which fills in the host.
            required: [image, host]
            properties:
              image: {type: string, minLength: 1}
              replicas: {type: integer, format: int32, minimum: 0, default: 1}
              host:
                type: string
                maxLength: 253
                x-kubernetes-validations:
                - {rule: self == oldSelf, message: a Website cannot move to another host}
          status:
            type: object
            properties:
              readyReplicas: {type: integer}
              conditions:
                type: array
                items: {type: object, x-kubernetes-preserve-unknown-fields: true}
