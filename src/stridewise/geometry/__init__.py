"""Internal. All shape arithmetic and its errors. Nothing here touches an array's data."""
