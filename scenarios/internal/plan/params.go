package plan

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// bind decodes and checks the params of a start or an action.
func (l *loader) bind(call *Call, written *userfile.Node) {
	l.bindWith(call.Method.Bind, call, written)
}

// bindGather also checks that the gather asks for no other evidence than its start collects.
func (l *loader) bindGather(call *Call, start framework.Params, written *userfile.Node) {
	if start.IsZero() { // the start's own mistake has been reported
		l.bind(call, written)
		return
	}
	l.bindWith(start.BindGather, call, written)
}

func (l *loader) bindWith(bind func(framework.ParamSource) (framework.Params, error), call *Call, written *userfile.Node) {
	params, err := bind(framework.ParamSource{
		Decode:   func(config any) error { return l.Decode(l.asMeant(call.Method, written), config) },
		ReadFile: func(path string, into any) error { return l.readParamFile(call.At, path, into) },
	})
	if invalid, ok := errs.As[*framework.InvalidParamsError](err); ok {
		err = written.Place(prefixed(call.Method.Name, invalid.Err))
	}
	if l.Fail(call.At, err) {
		return
	}
	call.keptRules = boundedMetrics(call.Method, written)
	call.Params, call.Needs = params, params.Needs()
	for _, part := range call.Needs.Skips {
		l.addSkip(call, part)
	}
}

// asMeant returns the params with what a strict file means, and does not have to write.
func (l *loader) asMeant(method framework.Method, written *userfile.Node) *userfile.Node {
	return l.stopScriptsAtFailure(method, l.enforceLimits(method, written))
}

// readParamFile decodes a templated file that a param names.
func (l *loader) readParamFile(at Position, path string, into any) error {
	draft, err := l.Draft(l.Resolve(path), nil, false)
	if err != nil {
		return err
	}
	if err := draft.Finish(); err != nil {
		return err
	}
	// A limit that a template has dropped would otherwise just not be checked.
	if len(draft.Root.Children) == 0 {
		l.Doubtf(at, "%s is empty, so it has no effect", path)
	}
	l.refuseNulls(draft.Root)
	return l.Decode(draft.Root, into)
}

// refuseNulls refuses each key with no value in a tree of limits.
func (l *loader) refuseNulls(limits *userfile.Node) {
	limits.Walk(func(n *userfile.Node) {
		if n.IsNull() && n.Key != "" {
			l.refuseNoValue(n)
		}
	})
}

func checkParamsAreMap(params *userfile.Node) error {
	if params.IsNull() || params.Kind == userfile.Map {
		return nil
	}
	return params.At.Errorf("params: expected a map of keys, found %s", params.Kind)
}

// mergeParams returns a copy of the maps as one. A later map's keys replace an earlier one's, in any case.
func mergeParams(at Position, layers ...*userfile.Node) *userfile.Node {
	merged := &userfile.Node{At: at, Kind: userfile.Map}
	for _, layer := range layers {
		if layer.IsNull() {
			continue
		}
		merged.Children = slices.DeleteFunc(merged.Children, func(param *userfile.Node) bool { return layer.GetFold(param.Key) != nil })
		merged.Children = append(merged.Children, layer.Copy().Children...)
	}
	return merged
}

// changedParams returns those of a later call's params that differ from the start's.
func changedParams(start, later *userfile.Node) []*userfile.Node {
	return slices.DeleteFunc(slices.Clone(later.Children), func(param *userfile.Node) bool {
		return bytes.Equal(param.JSON(), start.GetFold(param.Key).JSON())
	})
}

// paramFields lists the keys of a method's params.
func paramFields(method framework.Method) []userfile.Field {
	t := method.ConfigType()
	if t == nil || t.Kind() != reflect.Struct {
		return nil
	}
	return userfile.Fields(t)
}

// prefixed names the subject in each error that err joins, unless the error begins with it.
func prefixed(subject string, err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var all []error
		for _, each := range joined.Unwrap() {
			all = append(all, prefixed(subject, each))
		}
		return errors.Join(all...)
	}
	if err == nil || strings.HasPrefix(err.Error(), subject) {
		return err
	}
	return fmt.Errorf("%s: %w", subject, err)
}
