package userfile

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
)

func (d *Decoder) decodeScalar(n *Node, v reflect.Value) error {
	switch {
	case n.Kind != Scalar:
		return WrongShape(n, Scalar)
	case v.Type() == reflect.TypeFor[time.Duration]():
		duration, err := parseDuration(n.Text)
		v.SetInt(int64(duration))
		return err
	case v.Kind() == reflect.String:
		n.set(n.Text)
		v.SetString(n.Text)
		return nil
	case v.Kind() == reflect.Bool:
		return decodeBool(n, v)
	case v.CanInt() || v.CanUint() || v.CanFloat():
		return d.decodeNumber(n, v)
	}
	return errOnlyFromGo
}

func decodeBool(n *Node, v reflect.Value) error {
	value, isOld := oldBoolean(n.Text)
	if !isOld {
		var err error
		value, err = strconv.ParseBool(n.Text)
		if err != nil {
			return fmt.Errorf("%q is not true or false", n.Text)
		}
	}
	n.set(value)
	v.SetBool(value)
	return nil
}

func parseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(text)
	_, isNumber := Number(text)
	switch {
	case err != nil && isNumber:
		return 0, fmt.Errorf("the duration %s has no unit: write %[1]ss, %[1]sm or %[1]sms", text)
	case err != nil:
		return 0, fmt.Errorf("%q is not a duration such as 500ms, 30s, 5m or 1h30m", text)
	case duration < 0:
		return 0, fmt.Errorf("the duration %s is negative", text)
	}
	return duration, nil
}

func (d *Decoder) decodeNumber(n *Node, v reflect.Value) error {
	number, ok := numberOf(n)
	if !ok {
		return fmt.Errorf("%q is not a number", n.Text)
	}
	if v.CanFloat() {
		n.set(number)
		v.Set(reflect.ValueOf(number).Convert(v.Type()))
		return nil
	}
	whole, isWhole := number.(int64)
	if !isWhole {
		fraction := number.(float64)
		if math.Abs(fraction) >= math.MaxInt64 {
			return fmt.Errorf("%s is out of range", n.Text)
		}
		whole = int64(fraction)
		if float64(whole) != fraction {
			d.warnOrFail(n.At.Errorf("%s: %s is not a whole number", n.Key, n.Text))
		}
	}
	switch {
	case v.CanInt() && !v.OverflowInt(whole):
		v.SetInt(whole)
	case v.CanUint() && whole >= 0 && !v.OverflowUint(uint64(whole)):
		v.SetUint(uint64(whole))
	default:
		return fmt.Errorf("%s is out of range", n.Text)
	}
	n.set(whole)
	return nil
}

// numberOf returns a scalar as an int64 or a float64, whether it was quoted or not.
func numberOf(n *Node) (any, bool) {
	switch n.value.(type) {
	case int64, float64:
		return n.value, true
	}
	return Number(strings.TrimSpace(n.Text))
}
