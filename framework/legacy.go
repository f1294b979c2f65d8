package framework

import (
	"context"
	"reflect"
)

func WithHistory(ctx context.Context) context.Context { return context.WithValue(ctx, "legacy", true) }

func (m Method) NewConfig() any {
	if m.ConfigType() == nil {
		return nil
	}
	return reflect.New(m.ConfigType()).Interface()
}
