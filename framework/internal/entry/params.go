package entry

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"regexp"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// withheldParams stands in place of params that hold a secret. Such a measurement is not replayed.
const withheldParams = "withheld"

// dataField matches the fields of a Secret or a ConfigMap whose values are never recorded.
var dataField = regexp.MustCompile(`\b(data|binaryData|stringData|annotations)\b`)

// EncodeParams returns the recorded form of the config that a pointer points to, or nil for none.
//
// A field with the tag `recorded:"no"` is left out. One with `recorded:"address"` loses its user, password and query.
// If a secret remains after that, no params are recorded, because a replay with redacted ones would judge something else.
func EncodeParams(redactor *redact.Redactor, config any) *string {
	if config == nil {
		return nil
	}
	value := reflect.ValueOf(config).Elem()
	params := userfile.Encode(value.Interface())
	if value.Kind() == reflect.Struct {
		keepEmptyLists(params, value)
		applyTags(params, value)
	}
	data := params.JSON()
	hasSecret := !bytes.Equal(redactor.JSON(data), data)
	if hasSecret || mayQuoteData(params) {
		return ptr.To(withheldParams)
	}
	return ptr.To(string(data))
}

// mayQuoteData reports whether the params read the values of a Secret or a ConfigMap.
// An expression may compare such a value with a literal, which the redactor does not know.
func mayQuoteData(params *userfile.Node) bool {
	kind := params.Get("kind").String()
	return (kind == "Secret" || kind == "ConfigMap") && dataField.Match(params.JSON())
}

// keepEmptyLists puts back the lists that were given as empty, as that can mean something else than no list.
func keepEmptyLists(params *userfile.Node, config reflect.Value) {
	for _, field := range userfile.Fields(config.Type()) {
		value, err := config.FieldByIndexErr(field.Index) // it fails inside an embedded struct that is nil
		if err == nil && value.Kind() == reflect.Slice && !value.IsNil() && value.Len() == 0 {
			params.Put(field.Key, userfile.Encode(value.Interface()))
		}
	}
}

func applyTags(params *userfile.Node, config reflect.Value) {
	for _, field := range userfile.Fields(config.Type()) {
		param := params.Get(field.Key)
		if param == nil {
			continue
		}
		switch config.Type().FieldByIndex(field.Index).Tag.Get("recorded") {
		case "no":
			params.Remove(field.Key)
		case "address":
			param.Text = redact.Address(param.Text)
		default:
			useOwnJSON(params, field.Key, config.FieldByIndex(field.Index).Interface())
		}
	}
}

// useOwnJSON lets a param that has its own JSON form, such as a number or a map, keep that form.
func useOwnJSON(params *userfile.Node, key string, value any) {
	marshaler, ok := value.(json.Marshaler)
	if !ok {
		return
	}
	data, err := marshaler.MarshalJSON()
	if err != nil {
		return
	}
	if own, err := (userfile.Parser{}).ParseOne(key, data); err == nil {
		params.Put(key, own)
	}
}

// DecodeParams fills a config from the entry's params. With no params it leaves the config as it is.
func (e Entry) DecodeParams(config any) error {
	switch {
	case e.Params == nil:
		return nil
	case *e.Params == withheldParams:
		return errors.New("its params could give a secret away, and are not recorded")
	default:
		return userfile.Decode("its params", []byte(*e.Params), config)
	}
}
