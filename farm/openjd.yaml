# An Open Job Description template, for AWS Deadline Cloud and any other scheduler that reads them. To try it:
#   openjd run farm/openjd.yaml -p Photos=/shoot/photos -p Out=/shoot/avatars -p Shards=2
specificationVersion: jobtemplate-2023-09
name: Avatars
description: Builds a rigged Gaussian avatar from each photo. A task that runs again builds only what is missing.
parameterDefinitions:
  - name: Photos
    description: The directory that holds the photos, and the manifest if there is one.
    type: PATH
    objectType: DIRECTORY
    dataFlow: IN
  - name: Manifest
    description: A CSV or JSON Lines file in that directory. A period selects every photo instead.
    type: STRING
    default: .
  - name: Out
    description: Gets a directory per photo, results.jsonl and review.html. Every node must see the same directory.
    type: PATH
    objectType: DIRECTORY
    dataFlow: INOUT
  - name: Shards
    description: How many tasks share the photos. Each task uses a whole node.
    type: INT
    default: 8
    minValue: 1
    maxValue: 1000
  - name: Quality
    type: STRING
    default: standard
    allowedValues: [draft, standard]
  - name: Export
    description: Any of glb, usd, usdc, usda, ply and spz, with commas between.
    type: STRING
    default: glb,usd
  - name: Toolkit
    description: The toolkit command on the nodes, as a full path if it is not on their PATH.
    type: STRING
    default: toolkit
steps:
  - name: Build
    parameterSpace:
      taskParameterDefinitions:
        - name: Shard
          type: INT
          range: "1-{{Param.Shards}}"
    script:
      actions:
        onRun:
          command: "{{Param.Toolkit}}"
          args:
            - batch
            - "{{Param.Photos}}/{{Param.Manifest}}"
            - "--out={{Param.Out}}"
            - "--shard={{Task.Param.Shard}}/{{Param.Shards}}"
            - "--quality={{Param.Quality}}"
            - "--export={{Param.Export}}"
          cancelation:
            mode: NOTIFY_THEN_TERMINATE
            notifyPeriodInSeconds: 30
