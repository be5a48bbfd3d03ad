-- Whether the point x, y is inside the polygon whose vertices are a list such as [[0, 0], …].
-- A point is inside if a ray from it to the right crosses an odd number of edges.
create macro in_polygon(x, y, vertices) as case
    when x is not null and y is not null
        then len(list_filter(
            list_zip(vertices::double[][], list_append(vertices[2:], vertices[1])::double[][]),
            lambda edge: (edge[1][2] > y) != (edge[2][2] > y)
            and x < edge[1][1]
            + (y - edge[1][2]) * (edge[2][1] - edge[1][1]) / (edge[2][2] - edge[1][2])
        )) % 2 = 1
end
