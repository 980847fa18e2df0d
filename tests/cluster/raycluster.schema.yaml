# The few fields of a RayCluster that clusters/kuberay.yaml uses, in the layout of a CRD.
# Before adding one, run the test with KUBERAY_CRD set, to see that KubeRay knows it.
parts:
  - &text {type: string}
  - &number {type: integer}
  - &flag {type: boolean}
  - &texts {type: object, additionalProperties: *text}
  - &template
    type: object
    properties:
      spec:
        type: object
        required: [containers]
        properties:
          volumes:
            type: array
            items:
              type: object
              required: [name]
              properties:
                name: *text
                persistentVolumeClaim:
                  {type: object, properties: {claimName: *text, readOnly: *flag}}
          containers:
            type: array
            items:
              type: object
              required: [name]
              properties:
                name: *text
                image: *text
                env:
                  type: array
                  items: {type: object, properties: {name: *text, value: *text}}
                envFrom:
                  type: array
                  items:
                    type: object
                    properties: {secretRef: {type: object, properties: {name: *text}}}
                volumeMounts:
                  type: array
                  items:
                    type: object
                    required: [name, mountPath]
                    properties: {name: *text, mountPath: *text, readOnly: *flag}
                resources: {type: object, properties: {requests: *texts, limits: *texts}}
spec:
  versions:
    - name: v1
      schema:
        openAPIV3Schema:
          type: object
          properties:
            apiVersion: {const: ray.io/v1}
            kind: {const: RayCluster}
            metadata: {type: object}
            spec:
              type: object
              required: [headGroupSpec]
              properties:
                rayVersion: *text
                authOptions: {type: object, properties: {mode: {enum: [disabled, token]}}}
                enableInTreeAutoscaling: *flag
                autoscalerOptions: {type: object, properties: {idleTimeoutSeconds: *number}}
                headGroupSpec:
                  type: object
                  required: [template]
                  properties: {rayStartParams: *texts, template: *template}
                workerGroupSpecs:
                  type: array
                  items:
                    type: object
                    required: [groupName, template]
                    properties:
                      groupName: *text
                      replicas: *number
                      minReplicas: *number
                      maxReplicas: *number
                      rayStartParams: *texts
                      template: *template
