version: "2"

run:
  build-tags: [interop]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - copyloopvar
    - errorlint
    - gocheckcompilerdirectives
    - godox
    - misspell
    - nolintlint
    - reassign
    - unconvert
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        - (*bufio.Writer).Write # A bufio.Writer keeps its error for Flush.
        - (*bufio.Writer).WriteByte
        - (*bufio.Writer).WriteString
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      checks:
        - all
        - -QF* # Editor suggestions, not faults.
        - -ST1000 # Package comments.
        - -ST1003 # Names follow Redis's where it has one.
        - -ST1005 # Error texts are Redis's, capitals and full stops included.
        - -ST1020 # The form of doc comments.
        - -ST1021
        - -ST1022
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
