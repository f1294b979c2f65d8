package gather

import (
	"reflect"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// UngatheredLimits returns the keys of the params that set a limit, unless [Instance.Gather] has been called.
func (in *Instance) UngatheredLimits() (keys []string) {
	planner, isPlanner := in.Config.(framework.Planner)
	onlyReports := isPlanner && planner.Needs().LimitsOff
	config := reflect.Indirect(reflect.ValueOf(in.Config))
	if in.gathered.Load() || onlyReports || config.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range userfile.Fields(config.Type()) {
		tag := field.Tag.Get("limit")
		value, err := config.FieldByIndexErr(field.Index) // it fails under an embedded pointer that is nil
		if (tag == "true" || tag == "nonzero") && err == nil && !value.IsZero() {
			keys = append(keys, field.Key)
		}
	}
	return keys
}
