package reference

import (
	"encoding/json"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

const durationPattern = `^(0|([0-9]*\.?[0-9]+(ns|us|µs|ms|s|m|h))+)$`

// Schema returns a JSON Schema of a scenario once its templates have run, with keys in their usual letter case.
func Schema(methods []framework.Method) ([]byte, error) {
	root := schemaOf(reflect.TypeFor[plan.File](), 0)
	root.Schema, root.Title = "http://json-schema.org/draft-07/schema#", "Plimsoll scenario"
	root.Properties["apiVersion"].Enum = []any{plan.APIVersion}
	root.Properties["requires"].Items.Enum = []any{plan.RealNodes}
	root.Properties["clusters"].Items.Properties["provider"].Enum = []any{clusters.Local, clusters.Kind, clusters.Existing}

	step := structSchema(reflect.TypeFor[plan.WrittenStep](), 0)
	step.Properties["patch"].Properties["type"].Enum = []any{steps.StrategicPatch, steps.MergePatch, steps.JSONPatch}
	measurement := structSchema(reflect.TypeFor[plan.WrittenMeasurement](), 0)
	measurement.Required = []string{"method"}
	for _, method := range byName(methods) {
		measurement.Properties["method"].Enum = append(measurement.Properties["method"].Enum, method.Name)
		if configType(method) != nil {
			measurement.AllOf = append(measurement.AllOf, paramsSchema(method))
		}
	}
	root.Definitions = map[string]*jsonschema.Schema{"step": step, "measurement": measurement}
	text, err := json.MarshalIndent(root, "", " ")
	return append(text, '\n'), err
}

// paramsSchema applies a method's params to the measurements that name the method.
func paramsSchema(method framework.Method) *jsonschema.Schema {
	params := structSchema(configType(method), 0)
	params.Description = method.Summary
	params.Properties["action"] = &jsonschema.Schema{Type: "string", Description: usage(method)}
	name := any(method.Name)
	return &jsonschema.Schema{
		If:   &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{"method": {Const: &name}}, Required: []string{"method"}},
		Then: &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{"params": params}},
	}
}

func schemaOf(t reflect.Type, depth int) *jsonschema.Schema {
	const deepest = 10 // a config may hold its own type
	t = userfile.Elem(t)
	switch {
	case t == reflect.TypeFor[plan.WrittenStep]():
		return &jsonschema.Schema{Ref: "#/definitions/step"}
	case t == reflect.TypeFor[plan.WrittenMeasurement]():
		return &jsonschema.Schema{Ref: "#/definitions/measurement"}
	case anyShape(t) || depth > deepest:
		return &jsonschema.Schema{}
	case hasKeys(t):
		return structSchema(t, depth)
	}
	switch name := typeName(t); name {
	case "duration":
		zero := ptr.To(0.0) // the only duration that needs no unit
		return &jsonschema.Schema{Types: []string{"string", "integer"}, Pattern: durationPattern, Minimum: zero, Maximum: zero}
	case "text":
		return &jsonschema.Schema{Types: []string{"string", "number", "boolean"}}
	case "list":
		return &jsonschema.Schema{Type: "array", Items: schemaOf(t.Elem(), depth+1)}
	case "map":
		if t.Kind() != reflect.Map {
			return &jsonschema.Schema{}
		}
		return &jsonschema.Schema{Type: "object", AdditionalProperties: schemaOf(t.Elem(), depth+1)}
	default:
		return &jsonschema.Schema{Type: name}
	}
}

func structSchema(t reflect.Type, depth int) *jsonschema.Schema {
	nothing := &jsonschema.Schema{Not: &jsonschema.Schema{}}
	s := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}, AdditionalProperties: nothing}
	for _, f := range userfile.Fields(t) {
		s.Properties[f.Key] = schemaOf(f.Type, depth+1)
		s.Properties[f.Key].Description = f.Doc
	}
	return s
}
