// Package container has helpers for maps and slices that grow on demand.
package container

// FindOrCreate returns the value for key, which it creates if there is none.
func FindOrCreate[K comparable, V any](values map[K]*V, key K) *V {
	value := values[key]
	if value == nil {
		value = new(V)
		values[key] = value
	}
	return value
}

// GrowTo returns the address of an element of table, which it lengthens with zero values if need be.
func GrowTo[T any](table *[]T, index int) *T {
	if index >= len(*table) {
		*table = append(*table, make([]T, index+1-len(*table))...)
	}
	return &(*table)[index]
}
